// Public API.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <stdexcept>
#include <string>
#include <string_view>

// Ops, codecs, optimizers and messages are named by 16-bit codes, which mean the same in every
// process. A built-in code is never given another meaning.

namespace starling {

/// Extensions have the codes from this one on.
inline constexpr std::uint16_t kFirstUserCode = 0x8000;

/// An extension's code is the FNV-1a hash of its name, so it does not depend on what else is
/// loaded.
template <class Code>
constexpr Code code_named(std::string_view name) {
  std::uint32_t hash = 2166136261U;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
  return static_cast<Code>(kFirstUserCode | ((hash ^ (hash >> 15U)) & 0x7FFFU));
}

/// The descriptors of one family, each of which has a `code` and a `name`. They are added before
/// any run starts.
template <class Descriptor>
class CodeTable {
 public:
  using Code = decltype(Descriptor::code);

  explicit CodeTable(const char* family) : family_(family) {}
  CodeTable(const CodeTable&) = delete;
  CodeTable& operator=(const CodeTable&) = delete;

  /// Refuses a code that is taken.
  void add(Descriptor row) {
    if (const Descriptor* taken = find(row.code)) {
      throw std::invalid_argument(named(row.code) + " (" + std::string(row.name) +
                                  ") clashes with that of " + std::string(taken->name));
    }
    const auto number = static_cast<std::size_t>(row.code);
    rows_.push_back(std::move(row));
    if (number < by_number_.size()) by_number_[number] = &rows_.back();
  }

  const Descriptor* find(Code code) const {
    if (const auto number = static_cast<std::size_t>(code); number < by_number_.size())
      return by_number_[number];
    for (const Descriptor& row : rows_) {
      if (row.code == code) return &row;
    }
    return nullptr;
  }
  const Descriptor& at(Code code) const {
    if (const Descriptor* row = find(code)) return *row;
    throw std::runtime_error("unknown " + named(code));
  }
  const std::deque<Descriptor>& rows() const { return rows_; }

 private:
  std::string named(Code code) const {
    return family_ + " code " + std::to_string(static_cast<unsigned>(code));
  }

  std::string family_;
  std::deque<Descriptor> rows_;
  std::array<const Descriptor*, 64> by_number_{};  ///< The built-in ones, which are looked up most.
};

}  // namespace starling
