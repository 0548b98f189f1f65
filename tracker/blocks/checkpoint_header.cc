#include "tracker/blocks/checkpoint_header.h"

#include <algorithm>
#include <array>
#include <cstring>

#define JSON_NO_IO
#include "nlohmann/json.hpp"

namespace whoholds::tracker {
namespace {

using Tensor = CheckpointHeader::Tensor;

constexpr uint64_t kLargestJsonHeader = 8 * kMiB;
constexpr uint64_t kLargestGgufHeader = 64 * kMiB;
constexpr uint64_t kMostTensors = 50'000;
constexpr size_t kLongestName = 200;
constexpr size_t kMostDimensions = 8;

std::string Label(std::string_view name, std::string type, const std::vector<uint64_t>& shape) {
  for (char& c : type) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  std::string label = std::string(name.substr(0, kLongestName)) + " " + type.substr(0, 16) + "[";
  for (size_t i = 0; i < shape.size(); ++i) label += (i > 0 ? ", " : "") + std::to_string(shape[i]);
  return label + "]";
}

// Takes {"name": {"dtype": ..., "shape": [...], "data_offsets": [...]}, ...} as it streams by.
// NOLINTBEGIN(readability-identifier-naming,readability-convert-member-functions-to-static)
struct SafetensorsEvents {
  uint64_t data_start = 0;
  std::vector<Tensor> tensors;
  int depth = 0;
  std::string name, field, type;
  std::vector<uint64_t> shape, offsets;

  bool key(std::string& text) {
    (depth == 1 ? name : field) = text;
    return true;
  }
  bool string(std::string& text) {
    if (field == "dtype") type = text;
    return true;
  }
  bool number_unsigned(uint64_t number) {
    if (field == "shape" && shape.size() < kMostDimensions) shape.push_back(number);
    if (field == "data_offsets") offsets.push_back(number);
    return offsets.size() <= 2;
  }
  bool start_object(size_t /*size*/) {
    shape.clear();
    offsets.clear();
    return ++depth <= 2;
  }
  bool end_object() {
    if (depth-- == 2 && offsets.size() == 2) {
      tensors.push_back(
          {Range{offsets[0], offsets[1]}.Rebase(0, data_start), Label(name, type, shape)});
    }
    return tensors.size() <= kMostTensors;
  }
  bool start_array(size_t /*size*/) { return true; }
  bool end_array() { return true; }
  bool null() { return true; }
  bool boolean(bool /*value*/) { return true; }
  bool number_integer(int64_t /*number*/) { return true; }
  bool number_float(double /*number*/, const std::string& /*text*/) { return true; }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) {
    return false;
  }
};
// NOLINTEND(readability-identifier-naming,readability-convert-member-functions-to-static)

std::vector<Tensor> SafetensorsTensors(uint64_t json_size, ReadAtOffset read) {
  if (json_size > kLargestJsonHeader) return {};
  std::string json(json_size, '\0');
  json.resize(read(8, json));
  SafetensorsEvents events;
  events.data_start = 8 + json_size;
  if (!nlohmann::json::sax_parse(json, &events)) return {};
  return std::move(events.tensors);
}

// Reads a GGUF header forward, through a small buffer. After a failure, everything reads as zero.
class GgufCursor {
 public:
  explicit GgufCursor(ReadAtOffset read) : read_(read) {}

  bool ok() const { return ok_; }
  uint64_t position() const { return position_; }

  uint64_t Number(size_t size) {
    uint64_t number = 0;
    Bytes(size).copy(reinterpret_cast<char*>(&number), size);
    return number;
  }

  std::string Text() {
    const uint64_t size = Number(8);
    std::string text(Bytes(std::min(size, kLongestName)));
    Skip(size - text.size());
    return text;
  }

  void SkipValue(uint64_t type) {
    constexpr uint64_t kString = 8;
    constexpr uint64_t kArray = 9;
    constexpr std::array<uint8_t, 13> kSizes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    uint64_t count = 1;
    if (type == kArray) {
      type = Number(4);
      count = Number(8);
    }
    ok_ = ok_ && type < kSizes.size() && type != kArray && count <= kLargestGgufHeader;
    if (ok_) Skip(count * kSizes[type]);
    for (; ok_ && type == kString && count > 0; --count) Skip(Number(8));
  }

  void Skip(uint64_t size) {
    ok_ = ok_ && size <= SaturatingSub(kLargestGgufHeader, position_);
    if (ok_) position_ += size;
  }

 private:
  std::string_view Bytes(size_t size) {
    const Range wanted = Range::Of(position_, size);
    if (ok_ && !held_.Contains(wanted)) held_ = Range::Of(position_, read_(position_, buffer_));
    ok_ = ok_ && held_.Contains(wanted);
    Skip(size);
    return ok_ ? std::string_view(buffer_).substr(wanted.begin - held_.begin, size) : "";
  }

  ReadAtOffset read_;
  std::string buffer_ = std::string(32 * kKiB, '\0');
  Range held_;
  uint64_t position_ = 0;
  bool ok_ = true;
};

std::string GgufTypeName(uint64_t type) {
  constexpr std::array<std::string_view, 15> kNames = {"f32",  "f16",  "q4_0", "q4_1", "",
                                                       "",     "q5_0", "q5_1", "q8_0", "q8_1",
                                                       "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"};
  constexpr uint64_t kBrainFloat = 30;
  if (type == kBrainFloat) return "bf16";
  return std::string(type < kNames.size() ? kNames[type] : "");
}

std::vector<Tensor> GgufTensors(uint64_t file_size, ReadAtOffset read) {
  constexpr uint64_t kUint32 = 4;
  GgufCursor cursor(read);
  cursor.Skip(4);
  const uint64_t version = cursor.Number(4);
  const uint64_t tensor_count = cursor.Number(8);
  if (version < 2 || version > 3 || tensor_count > kMostTensors) return {};
  uint64_t alignment = 32;
  for (uint64_t pairs = cursor.Number(8); pairs > 0 && cursor.ok(); --pairs) {
    const std::string key = cursor.Text();
    const uint64_t type = cursor.Number(4);
    if (key == "general.alignment" && type == kUint32) {
      alignment = std::max<uint64_t>(cursor.Number(4), 1);
    } else {
      cursor.SkipValue(type);
    }
  }
  std::vector<Tensor> tensors;
  while (tensors.size() < tensor_count && cursor.ok()) {
    const std::string name = cursor.Text();
    const uint64_t dimensions = cursor.Number(4);
    if (dimensions > kMostDimensions) return {};
    std::vector<uint64_t> shape(dimensions);
    for (auto size = shape.rbegin(); size != shape.rend(); ++size) *size = cursor.Number(8);
    const std::string type = GgufTypeName(cursor.Number(4));
    tensors.push_back({{cursor.Number(8), 0}, Label(name, type, shape)});
  }
  if (!cursor.ok()) return {};
  // The header gives no lengths: each tensor runs up to the next.
  std::ranges::sort(tensors, {}, [](const Tensor& tensor) { return tensor.range.begin; });
  const uint64_t data_start = RoundUp(cursor.position(), alignment);
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].range = {
        data_start + tensors[i].range.begin,
        i + 1 < tensors.size() ? data_start + tensors[i + 1].range.begin : file_size};
  }
  return tensors;
}

struct Signature {
  std::string_view magic;
  std::string_view format;
  bool compressed = false;
};

constexpr std::array<Signature, 13> kSignatures = {{
    {"GGUF", "gguf"},
    {"PK\3\4", "zip"},
    {"\x93NUMPY", "npy"},
    {"\x89HDF\r\n", "hdf5"},
    {"\x80\2", "pickle"},
    {"\x80\3", "pickle"},
    {"\x80\4", "pickle"},
    {"\x80\5", "pickle"},
    {"\x1f\x8b\x08", "gzip", true},
    {"\x28\xb5\x2f\xfd", "zstd", true},
    {"\xfd\x37zXZ", "xz", true},
    {"\x04\x22\x4d\x18", "lz4", true},
    {"BZh", "bzip2", true},
}};

// The first member tells what kind of archive it is.
void DescribeZip(std::string_view start, CheckpointHeader& header) {
  constexpr size_t kMethodAt = 8;
  constexpr size_t kNameSizeAt = 26;
  constexpr size_t kNameAt = 30;
  header.compressed = start[kMethodAt] != 0;
  const std::string_view name = start.substr(kNameAt, static_cast<uint8_t>(start[kNameSizeAt]));
  if (name.ends_with(".npy")) header.format = "npz";
  if (name.ends_with("data.pkl")) header.format = "torch";
}

}  // namespace

CheckpointHeader ReadCheckpointHeader(std::string_view path, uint64_t file_size,
                                      ReadAtOffset read) {
  std::array<char, 320> buffer{};
  read(0, buffer);
  const std::string_view start(buffer.data(), buffer.size());
  CheckpointHeader header;
  uint64_t json_size = 0;
  std::memcpy(&json_size, start.data(), sizeof json_size);
  if (start[8] == '{' && json_size >= 2 && json_size < file_size) {
    header.format = "safetensors";
    header.tensors = SafetensorsTensors(json_size, read);
  } else if (const auto known = std::ranges::find_if(
                 kSignatures, [&](const Signature& s) { return start.starts_with(s.magic); });
             known != kSignatures.end()) {
    header.format = known->format;
    header.compressed = known->compressed;
  } else if (path.ends_with(".onnx")) {
    header.format = "onnx";
  } else if (path.ends_with(".zt")) {
    header.format = "ztensor";
  }
  if (header.format == "zip") DescribeZip(start, header);
  if (header.format == "gguf") header.tensors = GgufTensors(file_size, read);
  std::erase_if(header.tensors, [&](const Tensor& tensor) {
    return tensor.range.empty() || tensor.range.end > file_size;
  });
  std::ranges::sort(header.tensors, {}, [](const Tensor& tensor) { return tensor.range.begin; });
  return header;
}

}  // namespace whoholds::tracker
