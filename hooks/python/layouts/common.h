// What is the same in every supported CPython that has it. When a new version changes one of these,
// it becomes a field of Layout. tests/e2e/versions/test_python_layouts.py checks each against the
// headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace whoholds::hooks::python {

// In bytes from the start of the structure that the name begins with.
namespace offset {

inline constexpr size_t kObjectReferences = 0;
inline constexpr size_t kObjectType = 8;
inline constexpr size_t kObjectLength = 16;  // Of a bytes, bytearray, str, tuple, list or dict.

inline constexpr size_t kTypeName = 24;
inline constexpr size_t kTypeBasicSize = 32;
inline constexpr size_t kTypeFlags = 168;
inline constexpr size_t kTypeTraverse = 184;
inline constexpr size_t kTypeMembers = 240;
inline constexpr size_t kTypeGetters = 248;
inline constexpr size_t kTypeBase = 256;
inline constexpr size_t kTypeDict = 264;
inline constexpr size_t kTypeIsCollectable = 328;
inline constexpr size_t kTypeResolutionOrder = 344;

inline constexpr size_t kMemberName = 0;
inline constexpr size_t kMemberType = 8;
inline constexpr size_t kMemberOffset = 16;
inline constexpr size_t kGetterName = 0;

inline constexpr size_t kTextState = 32;
inline constexpr size_t kBytesData = 32;
inline constexpr size_t kByteArrayCapacity = 24;
inline constexpr size_t kByteArrayData = 32;
inline constexpr size_t kMemoryViewData = 56;
inline constexpr size_t kMemoryViewLength = 72;
inline constexpr size_t kListItems = 24;
inline constexpr size_t kListCapacity = 32;
inline constexpr size_t kSetMask = 32;  // One less than its capacity.
inline constexpr size_t kSetTable = 40;
inline constexpr size_t kDictKeys = 32;

inline constexpr size_t kKeysLog2IndexBytes = 9;
inline constexpr size_t kKeysCount = 24;
inline constexpr size_t kKeysIndex = 32;  // The entries follow the index.
inline constexpr size_t kKeyEntryName = 0;

inline constexpr size_t kCopiesItems = 8;  // Of a _PyCodeArray.

inline constexpr size_t kFunctionName = 32;
inline constexpr size_t kFunctionQualifiedName = 40;
inline constexpr size_t kFunctionCode = 48;
inline constexpr size_t kFunctionDefaults = 56;
inline constexpr size_t kFunctionKeywordDefaults = 64;
inline constexpr size_t kFunctionClosure = 72;
inline constexpr size_t kCellContents = 16;
inline constexpr size_t kExceptionArguments = 24;
inline constexpr size_t kTracebackNext = 16;
inline constexpr size_t kTracebackFrame = 24;

inline constexpr size_t kModuleDict = 16;
inline constexpr size_t kModuleDefinitionMethods = 64;
inline constexpr size_t kMethodName = 0;
inline constexpr size_t kMethodFunction = 8;
inline constexpr size_t kMethodFlags = 16;
inline constexpr size_t kBuiltinFunctionSelf = 24;
inline constexpr size_t kBuiltinFunctionCall = 48;
inline constexpr size_t kBuiltinModuleMake = 8;

inline constexpr size_t kLinkPrevious = 8;
inline constexpr size_t kGenerationCount = 20;

}  // namespace offset

namespace size_of {

inline constexpr size_t kObject = 16;
inline constexpr size_t kMember = 40;
inline constexpr size_t kGetter = 40;
inline constexpr size_t kSetEntry = 16;
inline constexpr size_t kKeyEntry = 16;
inline constexpr size_t kMethod = 32;
inline constexpr size_t kBuiltinModule = 16;
inline constexpr size_t kInstruction = 2;
inline constexpr size_t kLink = 16;
inline constexpr size_t kGeneration = 24;

}  // namespace size_of

// A type's flags.
inline constexpr uint64_t kInlineValues = 1U << 2;
inline constexpr uint64_t kManagedDict = 1U << 4;
inline constexpr uint64_t kImmutableType = 1U << 8;
inline constexpr uint64_t kHeapType = 1U << 9;
inline constexpr uint64_t kCollectable = 1U << 14;
inline constexpr uint64_t kIntFamily = 1U << 24;
inline constexpr uint64_t kListFamily = 1U << 25;
inline constexpr uint64_t kTupleFamily = 1U << 26;
inline constexpr uint64_t kBytesFamily = 1U << 27;
inline constexpr uint64_t kTextFamily = 1U << 28;
inline constexpr uint64_t kDictFamily = 1U << 29;
inline constexpr uint64_t kExceptionFamily = 1U << 30;
inline constexpr uint64_t kTypeFamily = 1U << 31;

// A str's state.
inline constexpr uint32_t kTextWidthBits = 7U << 2;
inline constexpr uint32_t kTextIsCompact = 1U << 5;
inline constexpr uint32_t kTextIsAscii = 1U << 6;

// The types of member that hold an object.
inline constexpr int kObjectMember = 6;
inline constexpr int kRequiredObjectMember = 16;

// A method's flags.
inline constexpr int kTakesArguments = 1;
inline constexpr int kTakesKeywords = 2;

// The low bits of a reference that a frame holds. A version without such tags leaves them zero.
inline constexpr uint64_t kReferenceTagBits = 3;
inline constexpr uint64_t kBorrowedTag = 1;
inline constexpr uint64_t kIntegerTag = 3;

inline constexpr uint8_t kOwnedByGenerator = 1;  // A frame's owner.
inline constexpr uint64_t kLinkFlagBits = 3;
inline constexpr size_t kGenerations = 3;

}  // namespace whoholds::hooks::python
