#pragma once

#include <variant>

#include "tools/python/binding/hook_call.h"

namespace starling::python {

/// The members of a message whose class is Python's. It takes the place of a struct.
struct DeclaredMessage {
  using Item = std::variant<double, Weights, ModelChange, LazyNumber, Tensor>;

  struct Member {
    Item type;
    bool is_list = false;
    bool may_be_absent = false;  ///< As the model of a TrainingRequest may.
    std::vector<Item> items;

    detail::Section section() const {
      return std::visit([]<class T>(const T&) { return detail::section_of<T>(); }, type);
    }
  };

  /// From Weights, which travel as a message of the kind `if_bare`, or from what
  /// starling._messages.encode gives.
  static DeclaredMessage from(nb::handle object, MessageKind if_bare);

  void write_to(auto& writer) const {
    for (const Member& member : members) {
      const auto items = [&writer, &member] {
        for (const Item& item : member.items)
          std::visit([&](const auto& each) { writer.write(each); }, item);
      };
      member.is_list ? writer.write_list(member.section(), member.items.size(), items) : items();
    }
  }
  void read_from(detail::MemberReader& reader) {
    for (Member& member : members) {
      const auto item = [&reader, &member] {
        std::visit([&](auto& each) { reader.read(each); }, member.items.emplace_back(member.type));
      };
      if (member.may_be_absent && !reader.has_more_in(member.section())) continue;
      member.is_list ? reader.read_list(member.section(), item) : item();
    }
  }

  MessageKind kind{};
  std::vector<Member> members;
};

/// `members` has for each the place of its type in DeclaredMessage::Item, and its two flags.
std::uint16_t declare_python_message(const std::string& name, nb::handle members);

}  // namespace starling::python
