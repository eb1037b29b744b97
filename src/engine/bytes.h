#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/fail.h"
#include "base/large_strings.h"

// The engine file's encoding: little-endian numbers, and strings and lists led by a 64-bit count.
namespace boxkiln {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

class ByteWriter {
 public:
  template <class Number>
  void number(Number value) {
    static_assert(std::is_arithmetic_v<Number>);
    raw({reinterpret_cast<const char*>(&value), sizeof value});
  }
  void count(std::size_t value) { number<std::uint64_t>(value); }
  void string(std::string_view value) {
    count(value.size());
    raw(value);
  }
  template <class Number>
  void list(const std::vector<Number>& values) {
    count(values.size());
    for (const Number value : values) number(value);
  }
  void raw(std::string_view value) { bytes_ += value; }
  void reserve(std::size_t size) { reserve_large(bytes_, size); }
  void align(std::size_t alignment) { bytes_.append((alignment - size() % alignment) % alignment, '\0'); }

  std::size_t size() const { return bytes_.size(); }
  const std::string& bytes() const { return bytes_; }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

/// Throws instead of reading past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  template <class Number>
  Number number() {
    static_assert(std::is_arithmetic_v<Number> && !std::is_same_v<Number, bool>);
    Number value{};
    std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    return value;
  }
  /// Of items that take at least a byte each, so that a wild count is refused before it is allocated.
  std::size_t count() {
    const auto value = number<std::uint64_t>();
    require(value);
    return value;
  }
  std::string_view string() { return raw(count()); }
  template <class Number>
  std::vector<Number> list() {
    std::vector<Number> values;
    for (std::size_t left = count(); left > 0; --left) values.push_back(number<Number>());
    return values;
  }
  std::string_view raw(std::size_t size) {
    require(size);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

 private:
  void require(std::size_t size) const {
    if (size > rest_.size()) fail_input("the engine is malformed: a record runs past the end of its section");
  }

  std::string_view rest_;
};

/// `size` bytes at `offset`, which must lie inside `bytes`.
inline std::string_view slice_of(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  ByteReader reader(bytes);
  reader.raw(offset);
  return reader.raw(size);
}

}  // namespace boxkiln
