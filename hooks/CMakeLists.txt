# Objects, not an archive: nothing refers to a hook, and all of them must be linked.
add_library(whoholds_hooks OBJECT
  libc/copies.cc
  libc/exec.cc
  libc/heap.cc
  libc/lifetime.cc
  libc/mappings.cc
  libc/new_delete.cc
  libc/reads.cc
  libc/real.cc
  python/frames.cc
  python/interpreter.cc
  torch/hooks.cc
  torch/self_check.cc
  torch/tensor.cc)
target_link_libraries(whoholds_hooks
  PUBLIC whoholds_tracker
  PRIVATE whoholds_in_host whoholds::xxhash)
