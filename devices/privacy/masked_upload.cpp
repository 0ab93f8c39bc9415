#include "devices/privacy/masked_upload.h"

#include <algorithm>

namespace starling {

protection::Masks masks_of(std::int64_t session, DeviceId client,
                           const std::vector<DeviceId>& neighbours) {
  const auto key_shared_with = [&](DeviceId other) {
    return subkey(subkey(session, std::min(client, other)), std::max(client, other));
  };
  protection::Masks masks{.added = {key_shared_with(client)}};
  for (const DeviceId other : neighbours)
    (client < other ? masks.added : masks.subtracted).push_back(key_shared_with(other));
  return masks;
}

std::optional<Message> answer_about_keys(Device& client, std::optional<std::int64_t>& session,
                                         const Message& question) {
  if (const auto request = question.as<KeyRequest>()) {
    session = request->session;
    return client.pack(PublicKeys{{kPublicKeysBytes}});
  }
  if (const auto keys = question.as<NeighboursKeys>(); keys && keys->session == session)
    return client.pack(SealedShares{{kSealedShareBytes * keys->neighbours}});
  const auto request = question.as<UnmaskingRequest>();
  if (!request || request->session != session) return std::nullopt;
  // It also holds a share of its own seed.
  const std::int64_t dropped = std::ssize(request->neighbours) - request->uploaded;
  return client.pack(
      OpenedShares{{(kShareOfSeedBytes * (request->uploaded + 1)) + (kShareOfKeyBytes * dropped)}});
}

}  // namespace starling
