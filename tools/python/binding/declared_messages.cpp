#include "tools/python/binding/declared_messages.h"

#include "tools/python/binding/conversions.h"

namespace starling::python {
namespace {

/// Each without items. Python's lock guards them.
std::map<MessageKind, DeclaredMessage>& declared_messages() {
  static std::map<MessageKind, DeclaredMessage> by_kind;
  return by_kind;
}

void assign(double& field, nb::handle given) { field = nb::cast<double>(given); }
void assign(Weights& weights, nb::handle given) { weights = weights_from(given); }
void assign(ModelChange& change, nb::handle given) { change.numbers = weights_from(given); }
void assign(Tensor& tensor, nb::handle given) { tensor = tensor_from(given); }
void assign(LazyNumber& number, nb::handle given) {
  number = own(nb::cast<const NumberHandle&>(given));
}

nb::object object_of(double field) { return nb::float_(field); }
nb::object object_of(const ModelChange& change) { return to_python(change.numbers); }
nb::object object_of(const auto& handle) { return to_python(handle); }

}  // namespace

std::uint16_t declare_python_message(const std::string& name, nb::handle members) {
  const std::array<DeclaredMessage::Item, 5> types{0.0, Weights(), ModelChange(), LazyNumber(),
                                                   Tensor()};
  DeclaredMessage declared{declare_message(name)};
  for (const nb::handle member : members)
    declared.members.push_back({types.at(nb::cast<std::size_t>(member[0])),
                                nb::cast<bool>(member[1]), nb::cast<bool>(member[2])});
  declared_messages()[declared.kind] = declared;
  return static_cast<std::uint16_t>(declared.kind);
}

DeclaredMessage DeclaredMessage::from(nb::handle object, MessageKind if_bare) {
  if (!nb::isinstance<nb::tuple>(object)) return {if_bare, {{.items = {weights_from(object)}}}};
  DeclaredMessage message = declared_messages().at(MessageKind{nb::cast<std::uint16_t>(object[0])});
  for (std::size_t place = 0; place < message.members.size(); ++place) {
    Member& member = message.members[place];
    for (const nb::handle given : nb::object(object[1][place]))
      std::visit([&](auto& item) { assign(item, given); }, member.items.emplace_back(member.type));
  }
  return message;
}

nb::object to_python(const Message& message) {
  const bool holds_a_model =
      message.is<ModelOffer>() || message.is<ModelAnswer>() || message.is<SharedModel>();
  if (holds_a_model && message.parts.size() == 1 && message.fields.empty())
    return to_python(message.part());
  const auto declared = declared_messages().find(message.kind);
  DeclaredMessage read =
      declared != declared_messages().end() ? declared->second : DeclaredMessage();
  detail::MemberReader(message).read_all(read);
  nb::list members;
  for (const DeclaredMessage::Member& member : read.members) {
    nb::list items;
    for (const DeclaredMessage::Item& item : member.items)
      items.append(std::visit([](const auto& each) { return object_of(each); }, item));
    members.append(items);
  }
  return nb::make_tuple(name_of(message.kind).c_str(), members);
}

}  // namespace starling::python
