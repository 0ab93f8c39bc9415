#pragma once

#include "devices/federation/federated_client.h"
#include "devices/federation/server.h"

// What the two sides of SecAgg+ say to each other (Bell et al., CCS 2020). The masks are real, but
// their keys come from the run's seed. Key agreement and secret sharing are only charged, at the
// lengths that they have in Flower.

namespace starling {

inline constexpr std::int64_t kPublicKeysBytes = 430;
inline constexpr std::int64_t kSealedShareBytes = 612;
inline constexpr std::int64_t kShareOfSeedBytes = 52;
inline constexpr std::int64_t kShareOfKeyBytes = 324;

struct KeyRequest {
  static constexpr std::string_view kName = "key_request";
  std::int64_t session = 0;  ///< It names one aggregation.
};

struct PublicKeys {
  static constexpr std::string_view kName = "public_keys";
  OpaqueBytes keys;
};

struct NeighboursKeys {
  static constexpr std::string_view kName = "neighbours_keys";
  std::int64_t session = 0;
  int neighbours = 0;
  OpaqueBytes keys;
};

/// For each neighbour, shares of the seed of the client's own mask, and of its private key.
struct SealedShares {
  static constexpr std::string_view kName = "sealed_shares";
  OpaqueBytes shares;
};

/// It follows the members of a TrainingRequest.
struct MaskingOrder {
  std::int64_t session = 0;
  double scale = 0;  ///< See Masking.
  std::vector<DeviceId> neighbours;
  OpaqueBytes their_shares;
};

struct MaskedTrainingRequest {
  static constexpr std::string_view kName = TrainingRequest::kName;
  TrainingRequest request;
  MaskingOrder order;
};

struct UnmaskingRequest {
  static constexpr std::string_view kName = "unmasking_request";
  std::int64_t session = 0;
  int uploaded = 0;  ///< So many of the neighbours, the first, have uploaded.
  std::vector<DeviceId> neighbours;
};

struct OpenedShares {
  static constexpr std::string_view kName = "opened_shares";
  OpaqueBytes shares;
};

/// A client's own mask, and one for each of these neighbours, whose own masks have its opposite.
protection::Masks masks_of(std::int64_t session, DeviceId client,
                           const std::vector<DeviceId>& neighbours);

/// A strategy's `secure_aggregation`.
struct SecureAggregationParameters {
  int neighbours = 0;
  std::optional<int> threshold;
  double range = 0;
  bool cuts_off = false;  ///< The user gave the range, so a number beyond it does not fail the run.
  bool rounds_towards_zero = false;  ///< See Masking.
};

/// The stage that masks an upload as its request says.
DeliveryStage masking_stage(const SecureAggregationParameters& parameters);
/// It answers the server's three questions about keys.
std::unique_ptr<ClientHalf> make_key_holder();

/// The server's side of SecAgg+. It learns the weighted mean of the changes of the clients that
/// upload, and nothing of any one of them.
class SecureSum final : public RoundSum {
 public:
  /// From now on, each request of the server's pool tells its client how to mask the upload.
  SecureSum(Server& server, const SecureAggregationParameters& settings);

  /// Has these clients, each with its weight, swap keys and shares through the server. It gives
  /// those that may go on to train, which is none if they are too few.
  Task<std::vector<DeviceId>> begin(std::vector<DeviceId> clients, WeightOf weight_of) override;
  void add(DeviceId client, Message upload) override;
  /// Gathers shares to take the masks off. It is empty if some mask has too few.
  Task<std::optional<Weights>> finish(Time end) override;

 private:
  void link(std::vector<DeviceId> clients);
  void keep_only(const std::set<DeviceId>& clients);
  void add_order(DeviceId client, Message& request) const;
  /// What a change of weight 1 is multiplied by before it is rounded.
  double scale() const;
  bool can_recover(const std::set<DeviceId>& answered) const;
  std::optional<Weights> fail();

  Server* server_;
  SecureAggregationParameters settings_;
  std::int64_t session_ = 0;
  int threshold_ = 0;
  std::map<DeviceId, double> weights_;                    ///< The largest is 1.
  std::map<DeviceId, std::vector<DeviceId>> neighbours_;  ///< Of the clients that take part.
  std::set<DeviceId> uploaded_;
  std::optional<Weights> sum_;
};

}  // namespace starling
