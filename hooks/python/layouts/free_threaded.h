// Where the builds without the GIL keep what a stack is read from. No other field is set.
#pragma once

#include "hooks/python/layouts/layout.h"

namespace whoholds::hooks::python {

constexpr Layout FreeThreaded(int minor) {
  Layout layout{};
  layout.minor = minor;
  layout.has_init_frames = true;
  layout.is_free_threaded = true;
  layout.longer_header = 16;
  layout.thread_frame = 72;
  layout.frame_previous = 8;
  layout.frame_code = 0;
  layout.frame_position = 56;
  layout.first_marker_owner = 3;
  layout.code_first_line = 84;
  layout.code_file = 128;
  layout.code_name = 136;
  layout.code_qualified_name = 144;
  layout.code_lines = 152;
  layout.ascii_text = 56;
  layout.wide_text = 72;
  if (minor == 13) {
    layout.frame_owner = 70;
    layout.code_instructions = 216;
    return layout;
  }
  layout.text_flags_shift = 6;
  layout.frame_copy_index = 72;
  layout.frame_owner = 78;
  layout.code_copies = 224;
  layout.code_instructions = 232;
  return layout;
}

}  // namespace whoholds::hooks::python
