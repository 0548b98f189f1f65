/* What the API's calls cost, in CPU time, while nothing is watching and while something is.
 *
 *   cc -O2 bench/api_calls.c $(pkg-config --cflags --libs whoholds-allocators) -o api_calls
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <whoholds/heap.h>

enum { kLarge = 1 << 20 };

static char* block;
static whoholds_heap* heap;

static void scope(void) {
  whoholds_scope opened;
  whoholds_scope_begin("step", 0, &opened);
  whoholds_scope_end(&opened);
}

static void label(void) { whoholds_label(block, "rows"); }

static void small_block(void) { whoholds_heap_free(whoholds_heap_allocate(heap, 64, 8)); }

static void large_block(void) { whoholds_heap_free(whoholds_heap_allocate(heap, kLarge, 8)); }

static double nanoseconds(void (*call)(void)) {
  const clock_t began = clock();
  double calls = 0;
  for (; clock() - began < CLOCKS_PER_SEC / 4; calls += 20000) {
    for (int i = 0; i < 20000; ++i) call();
  }
  return (double)(clock() - began) * 1e9 / CLOCKS_PER_SEC / calls;
}

static void measure(const char* state) {
  block = malloc(kLarge);
  printf("%-12s scope %.0f ns, label %.0f ns, tagged 64 B %.0f ns, tagged 1 MiB %.0f ns\n", state,
         nanoseconds(scope), nanoseconds(label), nanoseconds(small_block),
         nanoseconds(large_block));
  free(block);
}

int main(void) {
  heap = whoholds_heap_get("bench");
  measure("not watching");
  if (whoholds_start(NULL, NULL) != WHOHOLDS_OK) return 1;
  measure("watching");
  return whoholds_stop();
}
