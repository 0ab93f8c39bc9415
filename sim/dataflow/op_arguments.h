// Public API.
#pragma once

#include <bit>
#include <boost/pfr/core.hpp>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace starling {

/// An op's parameters as plain words, so that ops can be compared, hashed and sent. Any aggregate
/// of numbers, enums, containers and such aggregates packs; a pointer does not compile. A member
/// whose type declares `kIsNoArgument` is left out.
class OpArguments {
 public:
  OpArguments() = default;
  explicit OpArguments(std::vector<std::uint64_t> words) : words_(std::move(words)) {}

  template <class Fields>
  static OpArguments of(const Fields& fields) {
    OpArguments arguments;
    // Most members take a word in memory too, so this is seldom too little.
    arguments.words_.reserve((sizeof(Fields) / 6) + 1);
    arguments.put(fields);
    return arguments;
  }

  template <class Fields>
  Fields as() const {
    Fields fields{};
    std::size_t position = 0;
    get(fields, position);
    if (position != words_.size()) throw std::logic_error("an op was given other arguments");
    return fields;
  }

  const std::vector<std::uint64_t>& words() const { return words_; }
  auto operator<=>(const OpArguments&) const = default;

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (requires { T::kIsNoArgument; }) {
      return;
    } else if constexpr (std::is_floating_point_v<T>) {
      words_.push_back(std::bit_cast<std::uint64_t>(static_cast<double>(value)));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      words_.push_back(static_cast<std::uint64_t>(value));
    } else if constexpr (std::is_aggregate_v<T>) {
      boost::pfr::for_each_field(value, [this](const auto& field) { this->put(field); });
    } else if constexpr (requires { value.second; }) {
      put(value.first);
      put(value.second);
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else {
      words_.push_back(value.size());
      for (const auto& item : value) put(item);
    }
  }

  template <class T>
  void get(T& value, std::size_t& position) const {
    if constexpr (requires { T::kIsNoArgument; }) {
      return;
    } else if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(std::bit_cast<double>(words_.at(position++)));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = static_cast<T>(words_.at(position++));
    } else if constexpr (std::is_aggregate_v<T>) {
      boost::pfr::for_each_field(value, [&, this](auto& field) { this->get(field, position); });
    } else if constexpr (requires { value.has_value(); }) {
      if (words_.at(position++) != 0) get(*(value = typename T::value_type()), position);
    } else if constexpr (requires { typename T::key_type; }) {
      for (std::uint64_t left = words_.at(position++); left > 0; --left) {
        typename T::key_type key{};
        get(key, position);
        if constexpr (requires { typename T::mapped_type; }) {
          get(value[key], position);
        } else {
          value.insert(key);
        }
      }
    } else {
      value.resize(words_.at(position++));
      for (auto& item : value) get(item, position);
    }
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace starling
