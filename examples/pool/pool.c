/* A bump allocator that tells whoholds about its blocks. No hook could see them, or its copies.
 *
 *   cc -g pool.c $(pkg-config --cflags --libs whoholds) -o pool
 *   ./pool            a second copy, and a block that outlives its frame
 *   ./pool --fixed    none
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <whoholds/whoholds.h>

enum { kImageSize = 16 << 20, kPoolSize = 4 * kImageSize };

struct pool {
  char* base;
  size_t used;
};

static void* pool_take(struct pool* pool, size_t size) {
  void* block = pool->base + pool->used;
  pool->used += size;
  return block;
}
/* A macro, so that the line in a finding is the caller's. */
#define POOL_TAKE(pool, block, size) \
  whoholds_declare_block((block) = pool_take(pool, size), size, "image pool")

static void pool_rewind(struct pool* pool, size_t mark) {
  whoholds_declare_free(pool->base + mark, pool->used - mark);
  pool->used = mark;
}

static void decode(uint32_t* pixels, uint32_t seed) {
  for (size_t i = 0; i < kImageSize / 4; ++i) pixels[i] = seed = (seed * 1664525) + 1013904223;
}

int main(int argc, char** argv) {
  const int fixed = argc > 1 && strcmp(argv[1], "--fixed") == 0;
  const char* const options[] = {"output=pool-memory", NULL};
  whoholds_start(options, NULL);
  struct pool pool = {malloc(kPoolSize), 0};
  if (pool.base == NULL) return 2;

  uint32_t* background = NULL;
  POOL_TAKE(&pool, background, kImageSize);
  decode(background, 1);
  whoholds_label(background, "background");
  uint32_t* shown = background;
  if (!fixed) {
    POOL_TAKE(&pool, shown, kImageSize);
    for (size_t i = 0; i < kImageSize / 4; ++i) shown[i] = background[i];
    whoholds_declare_copy(shown, background, kImageSize); /* second_copy */
  }
  whoholds_declare_owner(shown, "the window");

  whoholds_scope frame;
  whoholds_scope_begin("frame", 0, &frame);
  const size_t mark = pool.used;
  uint32_t* sprite = NULL;
  POOL_TAKE(&pool, sprite, kImageSize); /* retained */
  whoholds_declare_owner(sprite, "the sprite layer");
  decode(sprite, 2);
  if (fixed) pool_rewind(&pool, mark);
  whoholds_scope_end(&frame);
  if (whoholds_expect_freed(&frame, 0, NULL) == WHOHOLDS_OUTLIVED) puts("the frame left memory");

  whoholds_stop();
  whoholds_answer* report = NULL;
  const whoholds_status status = whoholds_report(NULL, &report);
  const int clean = status == WHOHOLDS_OK && report != NULL && report->count == 0;
  if (report != NULL) fputs(report->text, stdout);
  whoholds_answer_free(report);
  free(pool.base);
  return clean ? 0 : 1;
}
