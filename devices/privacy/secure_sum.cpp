#include "devices/privacy/masked_upload.h"

#include <algorithm>
#include <ranges>

namespace starling {
namespace {

std::set<DeviceId> senders_of(const std::vector<Reply>& answers) {
  std::set<DeviceId> senders;
  for (const Reply& answer : answers) senders.insert(answer.from);
  return senders;
}

}  // namespace

SecureSum::SecureSum(Server& server, const SecureAggregationParameters& settings)
    : server_(&server), settings_(settings) {
  server.pool().before_each_request(
      [this](DeviceId client, Message& request) { add_order(client, request); });
}

/// A Harary graph: in a random order round a circle, each is linked to its nearest.
void SecureSum::link(std::vector<DeviceId> clients) {
  Random(server_->draw_key("mask neighbours")).shuffle(clients);
  const auto count = static_cast<int>(clients.size());
  const int degree = std::min(settings_.neighbours, count - 1);
  const auto join = [&](int a, int b) {
    neighbours_[clients[a]].push_back(clients[b % count]);
    neighbours_[clients[b % count]].push_back(clients[a]);
  };
  for (int place = 0; place < count; ++place) {
    for (int step = 1; step <= degree / 2; ++step) join(place, place + step);
    // An odd degree needs links across the circle. With an odd count too, one client gets two.
    if (degree % 2 == 1 && 2 * place < count) join(place, place + (count / 2));
  }
  threshold_ = settings_.threshold.value_or(std::max(2, ((degree + 1) / 2) + 1));
}

void SecureSum::keep_only(const std::set<DeviceId>& clients) {
  const auto is_gone = [&](DeviceId client) { return !clients.contains(client); };
  if (std::erase_if(neighbours_, [&](const auto& entry) { return is_gone(entry.first); }) > 0) {
    for (auto& [client, neighbours] : neighbours_) std::erase_if(neighbours, is_gone);
  }
  if (std::ssize(neighbours_) < threshold_) neighbours_.clear();
}

Task<std::vector<DeviceId>> SecureSum::begin(std::vector<DeviceId> clients, WeightOf weight_of) {
  // A field of a message holds 53 bits.
  session_ = static_cast<std::int64_t>(server_->draw_key("secure aggregation") >> 11U);
  weights_.clear();
  for (const DeviceId client : clients) weights_[client] = weight_of(client);
  neighbours_.clear();
  uploaded_.clear();
  sum_.reset();
  Questions first = server_->pool().open_questions();
  double largest = 0;
  for (const auto& [client, weight] : weights_) {
    first.ask(client, server_->pack(KeyRequest{session_}));
    largest = std::max(largest, weight);
  }
  for (auto& [client, weight] : weights_) weight = largest > 0 ? weight / largest : 0;
  const std::set<DeviceId> with_keys =
      senders_of(co_await first.answers(server_->deadline_from_now()));
  link({with_keys.begin(), with_keys.end()});
  keep_only(with_keys);

  Questions second = server_->pool().open_questions();
  for (const auto& [client, neighbours] : neighbours_) {
    const auto count = static_cast<int>(neighbours.size());
    second.ask(client,
               server_->pack(NeighboursKeys{session_, count, {kPublicKeysBytes * (count + 1)}}));
  }
  keep_only(senders_of(co_await second.answers(server_->deadline_from_now())));
  const auto going_on = std::views::keys(neighbours_);
  co_return std::vector(going_on.begin(), going_on.end());
}

double SecureSum::scale() const {
  // There are 2²² levels, or fewer if the sum of so many clients could pass 2³¹.
  const std::int64_t half_of_levels = std::min(
      std::int64_t{1} << 21U, ((std::int64_t{1} << 31U) / (std::ssize(neighbours_) + 1)) - 1);
  return static_cast<double>(half_of_levels) / settings_.range;
}

void SecureSum::add_order(DeviceId client, Message& request) const {
  const std::vector<DeviceId>& neighbours = neighbours_.at(client);
  const MaskingOrder order{session_,
                           weights_.at(client) * scale(),
                           neighbours,
                           {kSealedShareBytes * std::ssize(neighbours)}};
  detail::append_members(request, order);
}

void SecureSum::add(DeviceId client, Message upload) {
  if (upload.parts.at(0).encoding.codec != Codec::kMasked)
    throw std::invalid_argument("a client's upload came without its masks");
  uploaded_.insert(client);
  sum_ = sum_ ? protection::masked_sum(*sum_, upload.part()) : upload.part();
}

/// The server needs the seed of each client that uploaded, and the key of each that did not but has
/// a neighbour that did. A client and its neighbours each hold one share of those.
bool SecureSum::can_recover(const std::set<DeviceId>& answered) const {
  const auto has_uploaded = [this](DeviceId client) { return uploaded_.contains(client); };
  const auto has_answered = [&](DeviceId client) { return answered.contains(client); };
  return std::ranges::all_of(neighbours_, [&](const auto& entry) {
    const auto& [client, neighbours] = entry;
    if (!has_uploaded(client) && std::ranges::none_of(neighbours, has_uploaded)) return true;
    return std::ranges::count_if(neighbours, has_answered) + (has_answered(client) ? 1 : 0) >=
           threshold_;
  });
}

std::optional<Weights> SecureSum::fail() {
  server_->note({"failed", "too_few_shares"});
  return std::nullopt;
}

Task<std::optional<Weights>> SecureSum::finish(Time /*end*/) {
  if (!sum_ || !can_recover(uploaded_)) co_return fail();
  Questions questions = server_->pool().open_questions();
  protection::Masks opposites;
  double total_weight = 0;
  for (const DeviceId client : uploaded_) {
    UnmaskingRequest request{.session = session_, .neighbours = neighbours_.at(client)};
    const auto dropped = std::ranges::stable_partition(
        request.neighbours, [this](DeviceId other) { return uploaded_.contains(other); });
    request.uploaded = static_cast<int>(request.neighbours.size() - dropped.size());
    questions.ask(client, server_->pack(request));
    // The masks between two that uploaded have cancelled in the sum, and only these are left.
    const protection::Masks left = masks_of(session_, client, {dropped.begin(), dropped.end()});
    std::ranges::copy(left.added, std::back_inserter(opposites.subtracted));
    std::ranges::copy(left.subtracted, std::back_inserter(opposites.added));
    total_weight += weights_.at(client);
  }
  if (!can_recover(senders_of(co_await questions.answers(server_->deadline_from_now()))))
    co_return fail();
  const Weights mean =
      protection::unmasked(*std::exchange(sum_, {}), opposites, 1 / (scale() * total_weight));
  // Private parameters did not travel, and nor did their masks.
  const ParameterSet& kept = server_->private_parameters();
  co_return kept.empty() ? mean : with_parameters(mean, kept, 0 * mean);
}

}  // namespace starling
