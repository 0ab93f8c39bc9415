// Public API.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <optional>

#include "devices/messaging/message_kind.h"
#include "models/ops/ops.h"
#include "sim/engine/recycling.h"

namespace starling {

/// A message is declared as a struct with a `kName`, which transfers.csv shows. Its members travel
/// in order, and its length follows from their types:
///
/// | Member                       | Travels as                                                |
/// | a number, a bool or an enum  | a field of 8 bytes                                        |
/// | LazyNumber                   | the same                                                  |
/// | Weights                      | a model, through the sender's stages of delivery          |
/// | ModelChange                  | a change or a gradient, through the same                  |
/// | Tensor                       | its numbers, through the same; see TensorForm::Kind       |
/// | Message::Part                | what Outbox::packed has already put through them          |
/// | Examples                     | raw data                                                  |
/// | OpaqueBytes                  | that many bytes, whose content is not simulated           |
/// | a struct                     | its members                                               |
/// | std::vector or std::optional | what it holds, and for some a field with its length       |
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

/// Any message, as it travels. Outbox::pack makes one from a struct, and as() gives that back.
struct Message {
  static constexpr MessageKind kUsualKind = kind_named("model");

  struct Part;
  /// The receiver's half of a stage of delivery. It changes the `numbers` that were decoded.
  using ArrivalAction = std::function<void(Part&)>;

  /// Terms that travel in place of a part's numbers. The receiver adds them to a base that it has.
  struct Increments {
    int count = 0;
    // These two are kept only if messages are really turned into bytes.
    Weights base;
    std::vector<Part> terms;
  };

  /// One vector of a model's size, or a tensor.
  struct Part {
    Weights numbers;
    Encoding encoding;
    RandomKey key = 0;               ///< For a codec that draws.
    std::optional<Weights> decoded;  ///< What its receiver gets, if the sender has worked that out.
    ParameterSet left_out;           ///< The sender's private parameters.
    bool is_change = false;
    const std::vector<ArrivalAction>* on_arrival = nullptr;  ///< Of the stages that it passed.
    std::shared_ptr<const Increments> increments;
    const TensorForm* form = nullptr;  ///< Set for a tensor.

    /// Whether its codec leaves gaps in a model. Once it has arrived, `decoded` has NaN in those.
    bool has_gaps() const { return !is_change && encoding.is_sparse() && !increments; }
    /// What the receivers' halves of its stages make of the numbers that its codec gives.
    Weights restored(Weights from_codec) const;
    /// Says that its `numbers` are now the restored ones.
    void arrive();
  };

  /// Bytes that are not weights: examples if it has any, and otherwise opaque ones.
  struct Attachment {
    std::int64_t bytes = 0;
    Examples examples;
  };

  /// What the sender of a reply will make its own once that has been taken. It does not travel: the
  /// link keeps it, and hands it back with the acknowledgement.
  struct Unconfirmed {
    std::map<int, Weights> codec_errors;
    std::optional<Weights> first_part;  ///< Set if the sender could not read that as it travels.
  };

  /// Empty if it is of another kind.
  template <MessageStruct Body>
  std::optional<Body> as() const;
  /// Throws if it is of another kind.
  template <MessageStruct Body>
  Body expect() const;
  template <MessageStruct Body>
  bool is() const;

  /// Its lengths on the wire.
  Packet packet() const;

  const Weights& part(std::size_t index = 0) const { return parts.at(index).numbers; }
  /// Turns its parts into what its receiver would decode, without making the bytes.
  void decode_parts();
  /// Puts the receiver's numbers where those of a model did not travel. A message that
  /// has waited is completed again when a strategy gets it, since the receiver may have trained.
  void complete_from(const Weights& own);

  MessageKind kind = kUsualKind;
  std::vector<double> fields;
  std::vector<Part, detail::RecyclingAllocator<Part>> parts;
  std::vector<LazyNumber> lazy_fields;  ///< They follow `fields` on the wire.
  std::vector<Attachment> attachments;  ///< They follow `parts`.
  std::shared_ptr<const Unconfirmed> unconfirmed;
};

/// The end of one request. The message is empty if it was refused, lost or cut.
struct Reply {
  DeviceId from = kNobody;
  std::optional<Message> message;
};

}  // namespace starling

#include "devices/messaging/schema.h"
#include "models/ops/tensors.h"
