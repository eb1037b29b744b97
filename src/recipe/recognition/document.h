#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace boxkiln {

/// A value of JSON, YAML or a Python literal, or a missing one. Asking for the wrong kind throws, naming it.
struct Document {
  enum class Kind { missing, scalar, list, table };

  /// These throw on bad syntax.
  static Document from_json(std::string_view source);
  static Document from_yaml(std::string_view source);
  static Document from_python(std::string_view source);

  explicit operator bool() const { return kind != Kind::missing; }
  /// A missing one unless this is a table with that key.
  const Document& operator[](std::string_view name) const;

  std::string word(const std::string& otherwise = "") const;
  bool flag(bool otherwise) const;
  double number(double otherwise) const;
  /// At least 1, or 0 if it is missing.
  std::int64_t size() const;
  /// A list of this many, or one number for them all.
  std::vector<double> numbers(std::size_t count, double otherwise) const;
  /// Class names, from a list or from a table of indices. One that is left out or not printable is its
  /// number.
  std::vector<std::string> names() const;

  Kind kind = Kind::missing;
  std::string key;  ///< Its own, or that of the list that it is in.
  std::string scalar;
  std::vector<Document> items;
};

/// No document is nested more deeply.
inline constexpr int kDeepestDocument = 64;

}  // namespace boxkiln
