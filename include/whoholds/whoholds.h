/* The C API of whoholds. docs/c-api.md is its reference.
 *
 * Any thread may make any call, but no signal handler may. While nothing is watching, a call that
 * annotates reads one word and returns WHOHOLDS_NOT_WATCHING.
 *
 * The ABI only grows: no function or constant changes, and a struct gains fields only at its end.
 */
#ifndef WHOHOLDS_WHOHOLDS_H_
#define WHOHOLDS_WHOHOLDS_H_

#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define WHOHOLDS_API __attribute__((visibility("default")))
#elif defined(WHOHOLDS_BUILDING_LIBRARY)
#define WHOHOLDS_API __declspec(dllexport)
#else
#define WHOHOLDS_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t whoholds_status;
enum {
  WHOHOLDS_OK = 0,
  WHOHOLDS_NOT_WATCHING = 1,
  WHOHOLDS_ALREADY_WATCHING = 2,
  WHOHOLDS_NOT_YOURS = 3, /* The launcher started the watch, or a parent process did. */
  WHOHOLDS_INVALID_ARGUMENT = 4,
  WHOHOLDS_UNKNOWN_POINTER = 5,
  WHOHOLDS_OUTLIVED = 6, /* From whoholds_expect_freed. */
  WHOHOLDS_FAILED = 7    /* The system or the whoholds command; the answer says why. */
};

/* Both return static strings. */
WHOHOLDS_API const char* whoholds_version(void);
WHOHOLDS_API const char* whoholds_status_text(whoholds_status status);

/* What a call has to say. Where a call takes `answer`, that may be null. Otherwise it receives an
 * answer to free, whatever the status, or null if there was no memory for one. */
typedef struct whoholds_answer {
  uint64_t count;   /* Of findings, or of holder paths. */
  uint64_t bytes;   /* In the confirmed findings. */
  const char* text; /* For people: the findings, the paths, or what went wrong. Never null. */
  const char* json; /* In the form of report.json, or empty. Never null. */
} whoholds_answer;
WHOHOLDS_API void whoholds_answer_free(whoholds_answer* answer);

/* ---- Watching ---- */

/* `options` is null, or a null-terminated list of the options of `whoholds run` without their
 * dashes: {"output=memory", "min-finding=1MiB", "native-holders", NULL}. */
WHOHOLDS_API whoholds_status whoholds_start(const char* const* options, whoholds_answer** answer);
WHOHOLDS_API whoholds_status whoholds_stop(void);
WHOHOLDS_API int whoholds_is_watching(void);

/* Records who holds the memory now. */
WHOHOLDS_API whoholds_status whoholds_snapshot(void);

/* Writes the reports on the watch so far, or on the one that was last stopped. Its options are
 * "output=DIR", "min-finding=SIZE", "suppressions=FILE", "no-source", "scope=NAME",
 * "findings-only" and "now". */
WHOHOLDS_API whoholds_status whoholds_report(const char* const* options, whoholds_answer** answer);

typedef struct whoholds_stats {
  size_t size; /* Set it to sizeof(whoholds_stats) before the call. */
  uint64_t min_size;
  uint64_t min_finding;
  uint64_t blocks_seen;
  uint64_t collected_bytes;  /* In blocks that only Python's collector freed, */
  uint64_t collected_stacks; /* and the number of stacks that they came from. */
} whoholds_stats;
WHOHOLDS_API whoholds_status whoholds_get_stats(whoholds_stats* stats);

/* ---- Scopes and phases ---- */

/* A plain value, which may be copied and needs no freeing. */
typedef struct whoholds_scope {
  uint64_t opaque[32];
} whoholds_scope;

enum {
  WHOHOLDS_SCOPE_ALL_THREADS = 1,     /* Otherwise it covers the calling thread. */
  WHOHOLDS_SCOPE_INTENDED_COPIES = 2, /* What it copies or allocates is no second copy. */
  WHOHOLDS_SCOPE_BRIEF_COPIES = 4 /* While it is open, a copy counts however briefly it lives. */
};

WHOHOLDS_API whoholds_status whoholds_scope_begin(const char* name, uint32_t flags,
                                                  whoholds_scope* scope);
WHOHOLDS_API whoholds_status whoholds_scope_end(whoholds_scope* scope);

/* Names what all threads do from now on. Null ends the phase. */
WHOHOLDS_API whoholds_status whoholds_phase(const char* name);

/* Everything that the scope allocated must be gone by now, but for `allowed` bytes. If not, this
 * returns WHOHOLDS_OUTLIVED, and the blocks are findings in the answer and in later reports. The
 * scope may be open or ended. */
WHOHOLDS_API whoholds_status whoholds_expect_freed(const whoholds_scope* scope, uint64_t allowed,
                                                   whoholds_answer** answer);

/* ---- Naming memory ---- */

/* Both name the block around the address. Null takes the name away. */
WHOHOLDS_API whoholds_status whoholds_label(const void* address, const char* label);
WHOHOLDS_API whoholds_status whoholds_declare_owner(const void* address, const char* owner);

/* For an allocator of your own. Declare a block once it is handed out, and a free before the
 * memory is given back. A free takes every declared block that starts in its range, or with a
 * size of zero the one at the address. `tag` may be null. Small sizes are passed over. */
WHOHOLDS_API whoholds_status whoholds_declare_block(const void* address, size_t size,
                                                    const char* tag);
WHOHOLDS_API whoholds_status whoholds_declare_free(const void* address, size_t size);
/* For a copy that no memcpy made. Declare it once it is done. */
WHOHOLDS_API whoholds_status whoholds_declare_copy(const void* destination, const void* source,
                                                   size_t size);

/* ---- Questions ---- */

enum {
  WHOHOLDS_MEMORY_PRIVATE = 0,
  WHOHOLDS_MEMORY_FILE = 1,
  WHOHOLDS_MEMORY_SHARED = 2,
  WHOHOLDS_MEMORY_PINNED = 3,
  WHOHOLDS_MEMORY_DEVICE = 4
};

typedef struct whoholds_place {
  size_t size;        /* Set it to sizeof(whoholds_place) before the call. */
  uint32_t memory;    /* WHOHOLDS_MEMORY_... */
  uint32_t converted; /* The copy was cast or reordered, so its source is only where it began. */
  uint64_t bytes;     /* Of the range, as far as it lies in that memory. */
  uint64_t resident;
  uint64_t written; /* Of `resident`: pages of a file's private mapping that became copies. */
  uint64_t file_offset;
  /* These four, and `source_file`, are known only while watching. */
  const void* block; /* The followed block around the address, or null. */
  uint64_t block_size;
  const void* source; /* What it was copied from, if that is still alive. */
  uint64_t source_offset;
  char file[4096];        /* The file that it is a view of, or empty. */
  char source_file[4096]; /* The file that it was read or copied from, or empty. */
} whoholds_place;

/* What kind of memory is there? A `size` of zero asks about the rest of the block, or else of the
 * mapping. It works without watching too, and touches no page. */
WHOHOLDS_API whoholds_status whoholds_where(const void* address, size_t size,
                                            whoholds_place* place);

/* Who holds the block around the address? The answer has one path on each line. */
WHOHOLDS_API whoholds_status whoholds_who(const void* address, whoholds_answer** answer);

#ifdef __cplusplus
}
#endif

#endif /* WHOHOLDS_WHOHOLDS_H_ */
