// Prints one name of hooks/python/layouts/ with the value that the real headers give it.
#pragma once

#include <stddef.h>
#include <stdio.h>

#define VALUE(name, value) printf(#name " %lld\n", (long long)(value))
#define OFFSET(name, type, field) VALUE(name, offsetof(type, field))
// A field of Layout that must be empty in this version.
#define EMPTY(name) puts(#name " empty")
// A constant for something that this version does not have.
#define UNUSED(name) puts(#name " unused")
