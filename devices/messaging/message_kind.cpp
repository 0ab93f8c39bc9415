#include "devices/messaging/message_kind.h"

#include "sim/base/errors.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

struct NamedKind {
  MessageKind code;
  std::string name;
};

struct MessageKinds {
  MessageKinds() {
    for (const std::string_view name : kBuiltinMessages)
      table.add({kind_named(name), std::string(name)});
  }

  CodeTable<NamedKind> table{"message"};
  /// Kinds are declared as a plug-in is loaded, where an exception would end the program.
  std::string clash;
};

MessageKinds& message_kinds() {
  static MessageKinds kinds;
  return kinds;
}

}  // namespace

MessageKind declare_message(std::string_view name) {
  const MessageKind kind = kind_named(name);
  const NamedKind* known = message_kinds().table.find(kind);
  if (known == nullptr) {
    message_kinds().table.add({kind, std::string(name)});
  } else if (known->name != name) {
    message_kinds().clash = text("{} and {}", known->name, name);
  }
  return kind;
}

void require_distinct_message_kinds() {
  if (const std::string& names = message_kinds().clash; !names.empty())
    throw InputError(text(
        "the messages {} happen to have the same code on the wire; rename one, and start again",
        names));
}

const std::string& name_of(MessageKind kind) { return message_kinds().table.at(kind).name; }

}  // namespace starling
