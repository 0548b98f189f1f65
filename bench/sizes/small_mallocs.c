/* Holds COUNT blocks of 64 bytes at once, and then frees them. */
#define BLOCK_SIZE 64
#include "blocks.c" /* NOLINT(bugprone-suspicious-include) */
