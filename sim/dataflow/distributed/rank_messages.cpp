#include "sim/dataflow/distributed/rank_messages.h"

#include "sim/io/strings.h"

namespace starling::rank_protocol {

Fault fault_of(const std::shared_ptr<const Failure>& failure) {
  if (!failure) return {};
  const RunError& error = failure->error;
  return {true, failure->op_id, error.origin(), error.what(), error.diverged()};
}

std::shared_ptr<const Failure> failure_of(const Fault& fault) {
  if (!fault.has_failed) return nullptr;
  return std::make_shared<const Failure>(fault.op_id,
                                         RunError(fault.origin, fault.cause, fault.diverged));
}

std::string about_lost_rank(int rank) {
  return text(
      "rank {} is lost, so the run cannot go on. --resume continues it from its last checkpoint, "
      "on any number of ranks",
      rank);
}

void require_all_ranks(const Transport& transport) {
  if (const std::optional<int> rank = transport.lost_rank())
    throw Abandoned(about_lost_rank(*rank));
}

std::optional<RankMessage> next_if_soon(Transport& transport, int address) {
  Mailbox& mailbox = transport.mailbox(address);
  const std::uint64_t heard = mailbox.rings();
  if (std::optional<RankMessage> message = mailbox.take()) return message;
  require_all_ranks(transport);
  mailbox.wait(heard);
  return mailbox.take();
}

RankMessage next(Transport& transport, int address) {
  while (true) {
    if (std::optional<RankMessage> message = next_if_soon(transport, address))
      return std::move(*message);
  }
}

}  // namespace starling::rank_protocol
