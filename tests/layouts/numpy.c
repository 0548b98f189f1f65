// Prints what numpy's headers say about each name in hooks/python/layouts/numpy.h.

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/ndarraytypes.h>

#include "print.h"

// Version 2 keeps version 1's dtype under this name.
typedef PyArray_DescrProto Dtype1;

_Static_assert(offsetof(Dtype1, kind) == offsetof(PyArray_Descr, kind), "one offset serves both");
_Static_assert(offsetof(Dtype1, alignment) == offsetof(PyArray_Descr, flags) + 4,
               "this word tells the versions apart");

int main(void) {
  OFFSET(kArrayData, PyArrayObject_fields, data);
  OFFSET(kArrayDimensions, PyArrayObject_fields, nd);
  OFFSET(kArrayShape, PyArrayObject_fields, dimensions);
  OFFSET(kArrayBase, PyArrayObject_fields, base);
  OFFSET(kArrayDtype, PyArrayObject_fields, descr);
  OFFSET(kArrayFlags, PyArrayObject_fields, flags);
  OFFSET(kDtypeLetter, PyArray_Descr, kind);
  OFFSET(kDtypeSizeInVersion1, Dtype1, elsize);
  OFFSET(kDtypeSizeInVersion2, PyArray_Descr, elsize);
  OFFSET(kDtypeAlignmentInVersion1, Dtype1, alignment);
  VALUE(kOwnsData, NPY_ARRAY_OWNDATA);
  VALUE(kObjectLetter, NPY_OBJECTLTR);
}
