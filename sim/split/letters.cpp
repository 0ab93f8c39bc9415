#include "sim/split/letters.h"

#include "sim/text/strings.h"

namespace starling::letters {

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

void require_all_ranks(const Post& post) {
  if (const std::optional<int> rank = post.lost_rank()) throw Abandoned(about_lost_rank(*rank));
}

std::optional<Letter> next_if_soon(Post& post, int address) {
  Mailbox& mailbox = post.mailbox(address);
  const std::uint64_t heard = mailbox.rings();
  if (std::optional<Letter> letter = mailbox.take()) return letter;
  require_all_ranks(post);
  mailbox.wait(heard);
  return mailbox.take();
}

Letter next(Post& post, int address) {
  while (true) {
    if (std::optional<Letter> letter = next_if_soon(post, address)) return std::move(*letter);
  }
}

}  // namespace starling::letters
