#pragma once

#include <boost/pfr/core.hpp>
#include <utility>

#include "devices/messaging/message.h"

// Turns the members of a message into its fields and parts, and back. A C++ struct is walked at
// compile time and a Python class at run time, but both go through one writer and one reader.

namespace starling {
namespace detail {

/// It is set as the program or the plug-in is loaded, before any thread reads the table of names.
template <MessageStruct Body>
inline const MessageKind kKindOf = declare_message(Body::kName);

/// Throws for an integer that a float64 would round.
double exact_field(std::int64_t integer);
[[noreturn]] void refuse_message(const Message& message, std::string_view wanted);

template <class T>
inline constexpr bool kIsList = false;
template <class T>
inline constexpr bool kIsList<std::vector<T>> = true;
template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
concept Field = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T, class... Others>
concept OneOf = (std::same_as<T, Others> || ...);

/// Where in a message a member's content lies. It is mixed if that is in several, or if it varies.
enum class Section : std::uint8_t { kFields, kLazyFields, kParts, kTensors, kMixed };

template <class T>
consteval Section section_of() {
  if constexpr (Field<T>) {
    return Section::kFields;
  } else if constexpr (std::same_as<T, LazyNumber>) {
    return Section::kLazyFields;
  } else if constexpr (OneOf<T, Weights, ModelChange, Message::Part>) {
    return Section::kParts;
  } else if constexpr (std::same_as<T, Tensor>) {
    return Section::kTensors;
  } else if constexpr (kIsList<T> || kIsOptional<T> || OneOf<T, Examples, OpaqueBytes>) {
    return Section::kMixed;
  } else {
    static_assert(std::is_aggregate_v<T>, "this type cannot be a member of a message");
    return []<std::size_t... Index>(std::index_sequence<Index...>) {
      const std::array<Section, sizeof...(Index)> all{
          section_of<boost::pfr::tuple_element_t<Index, T>>()...};
      return !all.empty() && ((all[Index] == all[0]) && ...) ? all[0] : Section::kMixed;
    }(std::make_index_sequence<boost::pfr::tuple_size_v<T>>());
  }
}

/// A list's length travels as a field before its items. The header counts each section, so the
/// first list of a section saves that field by going last in it.
class ListOrder {
 protected:
  /// Returns whether the list goes last. `visit` is then called by finish_lists().
  bool put_last(Section section, const auto& visit) {
    if (section == Section::kMixed || depth_ > 0 ||
        std::ranges::count(last_, section, &LastList::section) > 0)
      return false;
    last_.push_back({section, visit});
    return true;
  }
  void within_a_list(const auto& visit) {
    ++depth_;
    visit();
    --depth_;
  }
  void finish_lists() const {
    for (const LastList& list : last_) list.visit();
  }

 private:
  struct LastList {
    Section section;
    std::function<void()> visit;
  };

  std::vector<LastList> last_;
  int depth_ = 0;
};

/// `make_part(weights, change)` makes the next part, where `change` is null for a model, and so
/// does `make_part(tensor)`.
template <class MakePart>
class MemberWriter : ListOrder {
 public:
  MemberWriter(Message& message, std::int64_t example_bytes, MakePart make_part)
      : message_(&message), example_bytes_(example_bytes), make_part_(std::move(make_part)) {}

  void write_all(const auto& body) {
    write(body);
    finish_lists();
  }

  /// `items` writes the `count` items, each of which lies in `section`.
  void write_list(Section section, std::size_t count, const auto& items) {
    if (put_last(section, items)) return;
    write(count);
    within_a_list(items);
  }

  template <class T>
  void write(const T& member) {
    if constexpr (std::is_floating_point_v<T>) {
      message_->fields.push_back(member);
    } else if constexpr (Field<T>) {
      message_->fields.push_back(exact_field(static_cast<std::int64_t>(member)));
    } else if constexpr (std::same_as<T, Weights>) {
      message_->parts.push_back(make_part_(member, nullptr));
    } else if constexpr (std::same_as<T, ModelChange>) {
      message_->parts.push_back(make_part_(member.numbers, &member));
    } else if constexpr (std::same_as<T, Tensor>) {
      message_->parts.push_back(make_part_(member));
    } else if constexpr (std::same_as<T, Message::Part>) {
      message_->parts.push_back(member);
    } else if constexpr (std::same_as<T, LazyNumber>) {
      message_->lazy_fields.push_back(member);
    } else if constexpr (std::same_as<T, Examples>) {
      message_->attachments.push_back({member.count * example_bytes_, member});
    } else if constexpr (std::same_as<T, OpaqueBytes>) {
      message_->attachments.push_back({member.count});
    } else if constexpr (kIsList<T>) {
      write_list(section_of<typename T::value_type>(), member.size(), [this, &member] {
        for (const typename T::value_type& item : member) this->write(item);
      });
    } else if constexpr (kIsOptional<T>) {
      write_list(section_of<typename T::value_type>(), member ? 1 : 0, [this, &member] {
        if (member) this->write(*member);
      });
    } else if constexpr (requires { member.write_to(*this); }) {
      member.write_to(*this);
    } else {
      static_assert(std::is_aggregate_v<T>, "this type cannot be a member of a message");
      boost::pfr::for_each_field(member, [this](const auto& each) { this->write(each); });
    }
  }

 private:
  Message* message_;
  std::int64_t example_bytes_;
  MakePart make_part_;
};

/// Adds members that hold no weights but packed ones, and no examples.
void append_members(Message& message, const auto& body) {
  MemberWriter(message, 0, nullptr).write_all(body);
}

/// Fields and parts beyond those that the members take are passed over.
class MemberReader : ListOrder {
 public:
  explicit MemberReader(const Message& message) : message_(&message) {}

  void read_all(auto& body) {
    read(body);
    finish_lists();
  }

  bool has_more_in(Section section) const {
    if (section == Section::kFields) return field_ < message_->fields.size();
    if (section == Section::kLazyFields) return lazy_field_ < message_->lazy_fields.size();
    const bool is_tensor = section == Section::kTensors;
    return find_part(is_tensor ? tensor_ : part_, is_tensor) < message_->parts.size();
  }

  /// `item` reads one more item, which lies in `section`.
  void read_list(Section section, const auto& item, std::size_t most = -1) {
    const auto read_the_rest = [=, this] {
      for (std::size_t done = 0; done < most && has_more_in(section); ++done) item();
    };
    if (put_last(section, read_the_rest)) return;
    std::uint32_t count = 0;
    read(count);
    within_a_list([&] {
      for (; count > 0; --count) item();
    });
  }

  template <class T>
  void read(T& member) {
    if constexpr (Field<T>) {
      member = static_cast<T>(next(message_->fields, field_));
    } else if constexpr (std::same_as<T, Weights>) {
      member = next_part(part_, false).numbers;
    } else if constexpr (std::same_as<T, ModelChange>) {
      read(member.numbers);
    } else if constexpr (std::same_as<T, Message::Part>) {
      member = next_part(part_, false);
    } else if constexpr (std::same_as<T, Tensor>) {
      const Message::Part& part = next_part(tensor_, true);
      member = Tensor::from(part.numbers.value, part.form, *part.numbers.space);
    } else if constexpr (std::same_as<T, LazyNumber>) {
      member = next(message_->lazy_fields, lazy_field_);
    } else if constexpr (std::same_as<T, Examples>) {
      member = next_attachment().examples;
    } else if constexpr (std::same_as<T, OpaqueBytes>) {
      member.count = next_attachment().bytes;
    } else if constexpr (kIsList<T>) {
      read_list(section_of<typename T::value_type>(), [this, &member] {
        typename T::value_type item{};
        this->read(item);
        member.push_back(std::move(item));
      });
    } else if constexpr (kIsOptional<T>) {
      read_list(
          section_of<typename T::value_type>(), [this, &member] { this->read(member.emplace()); },
          1);
    } else if constexpr (requires { member.read_from(*this); }) {
      member.read_from(*this);
    } else {
      boost::pfr::for_each_field(member, [this](auto& each) { this->read(each); });
    }
  }

 private:
  template <class Items>
  const Items::value_type& next(const Items& items, std::size_t& taken) const {
    if (taken == items.size()) refuse_message(*message_, name_of(message_->kind));
    return items[taken++];
  }
  Message::Attachment next_attachment() {
    const auto& all = message_->attachments;
    return attachment_ < all.size() ? all[attachment_++] : Message::Attachment();
  }
  /// The place of the first part from `place` on that is a tensor, or that is none.
  std::size_t find_part(std::size_t place, bool is_tensor) const {
    const auto& parts = message_->parts;
    while (place < parts.size() && (parts[place].form != nullptr) != is_tensor) ++place;
    return place;
  }

  const Message::Part& next_part(std::size_t& taken, bool is_tensor) const {
    return next(message_->parts, taken = find_part(taken, is_tensor));
  }

  const Message* message_;
  std::size_t field_ = 0, part_ = 0, tensor_ = 0, lazy_field_ = 0, attachment_ = 0;
};

}  // namespace detail

template <MessageStruct Body>
bool Message::is() const {
  return kind == detail::kKindOf<Body>;
}

template <MessageStruct Body>
std::optional<Body> Message::as() const {
  if (!is<Body>()) return std::nullopt;
  return expect<Body>();
}

template <MessageStruct Body>
Body Message::expect() const {
  if (!is<Body>()) detail::refuse_message(*this, Body::kName);
  Body body{};
  detail::MemberReader(*this).read_all(body);
  return body;
}

}  // namespace starling
