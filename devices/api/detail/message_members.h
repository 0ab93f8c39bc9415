#pragma once

#include <boost/pfr/core.hpp>
#include <utility>

#include "devices/api/message.h"

// Turns a message's struct into fields and parts, and back.

namespace starling {
namespace detail {

/// The kind with this name. A name that is new takes the highest code that is free.
MessageKind declare_message(std::string_view name);

/// It is set as the program or the plug-in is loaded, before any thread reads the table of names.
template <MessageStruct Body>
inline const MessageKind kKindOf = declare_message(Body::kName);

/// Throws for an integer that a float64 would round.
double exact_field(std::int64_t integer);
[[noreturn]] void refuse_message(const Message& message, std::string_view wanted);

template <class T>
inline constexpr bool kIsVector = false;
template <class T>
inline constexpr bool kIsVector<std::vector<T>> = true;
template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
concept Field = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
concept Numbers =
    std::same_as<T, Weights> || std::same_as<T, ModelChange> || std::same_as<T, Message::Part>;

/// How many fields and parts a member always has, and how many of its members have a varying count.
struct Width {
  std::size_t fields = 0, parts = 0, varying_fields = 0, varying_parts = 0, lazy_fields = 0;

  constexpr Width operator+(const Width& other) const {
    return {fields + other.fields, parts + other.parts, varying_fields + other.varying_fields,
            varying_parts + other.varying_parts, lazy_fields + other.lazy_fields};
  }
};

template <class T>
consteval Width width_of() {
  if constexpr (Field<T>) {
    return {.fields = 1};
  } else if constexpr (Numbers<T>) {
    return {.parts = 1};
  } else if constexpr (std::same_as<T, LazyNumber>) {
    return {.lazy_fields = 1};
  } else if constexpr (std::same_as<T, Examples> || std::same_as<T, OpaqueBytes>) {
    return {};
  } else if constexpr (kIsVector<T> || kIsOptional<T>) {
    constexpr Width kItem = width_of<typename T::value_type>();
    static_assert((kItem.fields > 0) != (kItem.parts > 0) &&
                      kItem.varying_fields + kItem.varying_parts + kItem.lazy_fields == 0,
                  "a vector or an optional in a message holds only numbers or only weights");
    return {.varying_fields = kItem.fields > 0, .varying_parts = kItem.parts > 0};
  } else {
    static_assert(std::is_aggregate_v<T>, "this type cannot be a member of a message");
    return []<std::size_t... Index>(std::index_sequence<Index...>) {
      return (Width() + ... + width_of<boost::pfr::tuple_element_t<Index, T>>());
    }(std::make_index_sequence<boost::pfr::tuple_size_v<T>>());
  }
}

template <MessageStruct Body>
consteval Width checked_width() {
  constexpr Width kWidth = width_of<Body>();
  static_assert(kWidth.varying_fields <= 1 && kWidth.varying_parts <= 1,
                "the receiver could not tell where one member of varying length ends");
  return kWidth;
}

/// `pack(weights, change)` makes the next part; `change` is null for a model.
template <class T>
void write_member(const T& member, Message& message, const auto& pack) {
  if constexpr (std::is_floating_point_v<T>) {
    message.fields.push_back(member);
  } else if constexpr (Field<T>) {
    message.fields.push_back(exact_field(static_cast<std::int64_t>(member)));
  } else if constexpr (std::same_as<T, Weights>) {
    message.parts.push_back(pack(member, nullptr));
  } else if constexpr (std::same_as<T, ModelChange>) {
    message.parts.push_back(pack(member.numbers, &member));
  } else if constexpr (std::same_as<T, Message::Part>) {
    message.parts.push_back(member);
  } else if constexpr (std::same_as<T, LazyNumber>) {
    message.lazy_fields.push_back(member);
  } else if constexpr (std::same_as<T, Examples>) {
    message.examples = member;
  } else if constexpr (std::same_as<T, OpaqueBytes>) {
    message.opaque_bytes += member.count;
  } else if constexpr (kIsVector<T>) {
    for (const typename T::value_type& item : member) write_member(item, message, pack);
  } else if constexpr (kIsOptional<T>) {
    if (member) write_member(*member, message, pack);
  } else {
    boost::pfr::for_each_field(member,
                               [&](const auto& each) { write_member(each, message, pack); });
  }
}

/// Reads members in order. Fields and parts beyond those that a struct takes are passed over.
class MemberReader {
 public:
  MemberReader(const Message& message, const Width& fixed)
      : message_(&message),
        spare_fields_(message.fields.size() - fixed.fields),
        spare_parts_(message.parts.size() - fixed.parts) {}

  template <class T>
  void read(T& member) {
    if constexpr (Field<T>) {
      member = static_cast<T>(message_->fields[field_++]);
    } else if constexpr (std::same_as<T, Weights>) {
      member = message_->parts[part_++].numbers;
    } else if constexpr (std::same_as<T, ModelChange>) {
      read(member.numbers);
    } else if constexpr (std::same_as<T, Message::Part>) {
      member = message_->parts[part_++];
    } else if constexpr (std::same_as<T, LazyNumber>) {
      member = message_->lazy_fields[lazy_field_++];
    } else if constexpr (std::same_as<T, Examples>) {
      member = message_->examples;
    } else if constexpr (std::same_as<T, OpaqueBytes>) {
      member.count = message_->opaque_bytes;
    } else if constexpr (kIsVector<T>) {
      for (typename T::value_type item{}; read_if_spare(item);) member.push_back(item);
    } else if constexpr (kIsOptional<T>) {
      if (!read_if_spare(member.emplace())) member.reset();
    } else {
      boost::pfr::for_each_field(member, [this](auto& each) { this->read(each); });
    }
  }

 private:
  template <class T>
  bool read_if_spare(T& item) {
    constexpr Width kItem = width_of<T>();
    if (spare_fields_ < kItem.fields || spare_parts_ < kItem.parts) return false;
    spare_fields_ -= kItem.fields;
    spare_parts_ -= kItem.parts;
    read(item);
    return true;
  }

  const Message* message_;
  std::size_t spare_fields_, spare_parts_;
  std::size_t field_ = 0, part_ = 0, lazy_field_ = 0;
};

}  // namespace detail

template <MessageStruct Body>
std::optional<Body> Message::as() const {
  if (kind != detail::kKindOf<Body>) return std::nullopt;
  return expect<Body>();
}

template <MessageStruct Body>
Body Message::expect() const {
  constexpr detail::Width kFixed = detail::checked_width<Body>();
  if (kind != detail::kKindOf<Body> || fields.size() < kFixed.fields ||
      parts.size() < kFixed.parts || lazy_fields.size() < kFixed.lazy_fields)
    detail::refuse_message(*this, Body::kName);
  Body body{};
  detail::MemberReader(*this, kFixed).read(body);
  return body;
}

}  // namespace starling
