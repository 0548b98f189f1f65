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
  python/api.cc
  python/collector.cc
  python/frames.cc
  python/interpreter.cc
  python/labels.cc
  python/objects.cc
  python/roots.cc
  python/safe_points.cc
  python/walk.cc
  torch/hooks.cc
  torch/native_objects.cc
  torch/self_check.cc
  torch/rtti.cc
  torch/tensor.cc)
target_link_libraries(whoholds_hooks
  PUBLIC whoholds_tracker
  PRIVATE whoholds_in_host whoholds::xxhash)
