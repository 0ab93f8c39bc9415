// Public API.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "models/ops.h"
#include "sim/network/traffic.h"
#include "sim/network/wire.h"

namespace starling {

/// A message is declared as a struct with a `kName`, which transfers.csv shows. Its members travel
/// in order, and its length follows from their types:
///
/// | Member                       | Travels as                                                |
/// | a number, a bool or an enum  | a field of 8 bytes                                        |
/// | LazyNumber                   | the same                                                  |
/// | Weights                      | a model, through the sender's stages of delivery          |
/// | ModelChange                  | a change or a gradient, through the same                  |
/// | Message::Part                | what Device::packed has already put through them          |
/// | Examples                     | raw data                                                  |
/// | OpaqueBytes                  | that many bytes, whose content is not simulated           |
/// | a struct                     | its members                                               |
/// | std::vector or std::optional | what it holds; one of fields and one of parts are allowed |
template <class Body>
concept MessageStruct = std::is_aggregate_v<Body> && requires {
  { Body::kName } -> std::convertible_to<std::string_view>;
};

/// Weights that are a difference and not a model. Where numbers of a model did not travel, as
/// private parameters or under a sparse codec, its receiver puts its own; in one of these it puts
/// zeros. A gradient, or a difference of two handles, counts as one without being declared so.
struct ModelChange {
  Weights numbers;
  /// Both ends add it to a copy that they keep. What a codec loses then stays in the next such
  /// change, so no error is fed back.
  bool is_to_a_shared_copy = false;
  /// Whether what a codec loses may be added to the next. That suits only what its receiver sums.
  bool takes_feedback = true;
};

/// Bytes that cost time and traffic, but hold nothing that the simulation needs, such as keys.
struct OpaqueBytes {
  std::int64_t count = 0;
};

/// In place of a struct, for a message that is declared at run time, as Python's are.
struct MessageMembers {
  struct Vector {
    Weights numbers;
    bool is_change = false;
  };

  MessageKind kind{};
  std::vector<double> fields;
  std::vector<Vector> vectors;
  std::vector<LazyNumber> lazy_fields;
};

/// Any message, as it travels. Device::pack makes one from a struct, and as() gives that back.
struct Message {
  struct Part {
    Weights numbers;
    Encoding encoding;
    RandomKey key = 0;               ///< For a codec that draws.
    std::optional<Weights> decoded;  ///< If the sender has already worked it out.
    ParameterSet left_out;           ///< The sender's private parameters.
    bool is_change = false;
    /// If above 0, what travels is this many changes in the encoding, from which the receiver
    /// rebuilds `decoded` out of an earlier copy.
    int changes_sent = 0;

    /// Whether its codec leaves gaps in a model. Once it has arrived, `decoded` has NaN in those.
    bool has_gaps() const { return encoding.is_sparse() && !is_change && changes_sent == 0; }
  };

  /// Empty if it is of another kind.
  template <MessageStruct Body>
  std::optional<Body> as() const;
  /// Throws if it is of another kind.
  template <MessageStruct Body>
  Body expect() const;

  /// Its lengths on the wire.
  Packet packet() const;

  const Weights& part(std::size_t index = 0) const { return parts.at(index).numbers; }
  /// What its receiver decodes.
  Message received() &&;
  /// Puts the receiver's numbers where those of a model did not travel. A message that
  /// has waited is completed again when a strategy gets it, since the receiver may have trained.
  void complete_from(const Weights& own);

  MessageKind kind{};
  std::vector<double> fields;
  std::vector<Part> parts;
  Examples examples;
  std::int64_t example_bytes = 0;
  /// Runs, with the decoded message, when a server takes this reply. It never runs for one that is
  /// lost, cut or turned away. Like the news of a loss, this acknowledgement costs nothing.
  std::function<void(const Message&)> on_accepted;
  std::vector<LazyNumber> lazy_fields;  ///< They follow `fields` on the wire.
  std::int64_t opaque_bytes = 0;
  /// Set on a client's upload under privacy for clients. That alone may travel while it is private,
  /// and it stays so until the server has added noise.
  bool is_for_a_noisy_sum = false;
};

/// The end of one request. The message is empty if it was refused, lost or cut.
struct Reply {
  DeviceId from = kNobody;
  std::optional<Message> message;
};

}  // namespace starling

#include "devices/api/detail/message_members.h"
