// Where numpy 1 and 2 keep an array's fields. tests/e2e/versions/test_python_layouts.py checks each
// against numpy's headers.
#pragma once

#include <cstddef>

namespace whoholds::hooks::python::numpy {

// Byte offsets in PyArrayObject.
inline constexpr size_t kArrayData = 16;
inline constexpr size_t kArrayDimensions = 24;
inline constexpr size_t kArrayShape = 32;
inline constexpr size_t kArrayBase = 48;
inline constexpr size_t kArrayDtype = 56;
inline constexpr size_t kArrayFlags = 64;

// Byte offsets in PyArray_Descr.
inline constexpr size_t kDtypeLetter = 24;
inline constexpr size_t kDtypeSizeInVersion1 = 32;
inline constexpr size_t kDtypeSizeInVersion2 = 40;
// Never zero. Version 2 has the upper half of its flags here, which is always zero.
inline constexpr size_t kDtypeAlignmentInVersion1 = 36;

inline constexpr int kOwnsData = 4;  // An array's flag.
inline constexpr char kObjectLetter = 'O';

}  // namespace whoholds::hooks::python::numpy
