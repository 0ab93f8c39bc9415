// Public API.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "devices/api/device.h"

namespace starling {
namespace detail {

STARLING_BEGIN_TASK_TEMPLATE
template <MessageStruct Answer>
Task<std::map<DeviceId, Answer>> answers_as(Task<std::vector<Reply>> gathering) {
  const std::vector<Reply> replies = co_await gathering;
  std::map<DeviceId, Answer> answers;
  for (const Reply& reply : replies) answers[reply.from] = reply.message->expect<Answer>();
  co_return answers;
}
STARLING_END_TASK_TEMPLATE

}  // namespace detail

/// Questions that a server has put to clients, apart from its requests.
class Questions {
 public:
  explicit Questions(std::unique_ptr<OpenRequests> requests) : requests_(std::move(requests)) {}

  /// It leaves at once. A client that has already been asked is not asked again.
  void ask(DeviceId client, const Message& question);
  /// Those that came by the deadline. It gives up on the others.
  Task<std::vector<Reply>> answers(Time deadline);

 private:
  std::unique_ptr<OpenRequests> requests_;
  std::set<DeviceId> silent_;
};

/// A server's clients, and its requests to them. It has a permanent link to each.
class ClientPool {
 public:
  ClientPool(Device& server, DeviceLink& link, const std::vector<DeviceId>& ids)
      : server_(&server), link_(&link), ids_(&ids), requests_(link.open_requests(server.id())) {}

  /// In rising order.
  const std::vector<DeviceId>& ids() const { return *ids_; }
  int size() const { return static_cast<int>(ids_->size()); }
  const Profile& profile_of(DeviceId client) const { return link_->profile_of(client); }
  /// Whether it is one of them, is online, and has no open request.
  bool can_ask(DeviceId client) const;

  /// `count` clients that can be asked, drawn without replacement. There may be fewer. If there is
  /// none and no request is open either, it waits until there is one.
  Task<std::vector<DeviceId>> draw(int count);

  /// Waits as draw() does.
  Task<> wait_until_any_can_be_asked();
  /// Whether any of these devices is online. They need not be its own clients.
  bool is_any_online(const std::vector<DeviceId>& devices) const;
  Task<> wait_for_any_to_return() const { return link_->wait_for_any_to_return(); }

  /// Sends a request, one at a time to each client. Its reply will come from next_reply().
  void ask(DeviceId client, const Message& request);
  /// The next request to end. Empty when none is open, or when the deadline has passed.
  Task<std::optional<Reply>> next_reply(Time deadline = kNever);
  int open_requests() const { return static_cast<int>(asked_.size()); }
  /// Gives up on all open requests, cutting what is on the air.
  void hang_up();

  /// Asks some clients a question at once, apart from the requests above, and gives the answers
  /// that came by the deadline.
  template <MessageStruct Answer, MessageStruct Question>
  Task<std::map<DeviceId, Answer>> poll(std::vector<DeviceId> clients, const Question& question,
                                        Time deadline = kNever) {
    return detail::answers_as<Answer>(
        gather(std::move(clients), server_->pack(question), deadline));
  }
  /// The same for a question that is already packed.
  Task<std::vector<Reply>> gather(std::vector<DeviceId> clients, Message question, Time deadline);

  /// For a question to each client that is its own, or to go on while the answers are due.
  Questions open_questions() { return Questions(link_->open_requests(server_->id())); }

  /// From now on, each request of ask() passes this before it leaves.
  void before_each_request(std::function<void(DeviceId, Message&)> amend) {
    amendments_.push_back(std::move(amend));
  }
  /// From now on, this hears how each ended and how long it took. One that was given up has an
  /// empty reply.
  void after_each_request(std::function<void(const Reply&, Time)> hear) {
    listeners_.push_back(std::move(hear));
  }

  /// From now on, this hears of each client for which can_ask() may have changed.
  void on_each_change(std::function<void(DeviceId)> hear) { watchers_.push_back(std::move(hear)); }

  /// The simulator calls this when a client comes online or goes offline.
  void note_presence(DeviceId client) {
    note_change(client);
    if (on_return_ && can_ask(client)) on_return_(client);
  }
  /// From now on, this hears of each client that comes back online, and may ask it at once.
  void on_each_return(std::function<void(DeviceId)> hear) { on_return_ = std::move(hear); }

 private:
  /// Those that can be asked, in no order, each with its place.
  struct Askable {
    std::vector<DeviceId> ids;
    std::unordered_map<DeviceId, std::size_t> place_of;
  };

  std::vector<DeviceId> draw_now(int count, RandomKey key);
  const Askable& askable();
  void note_change(DeviceId client);
  void update_askable(DeviceId client);

  Device* server_;
  DeviceLink* link_;
  const std::vector<DeviceId>* ids_;
  std::unique_ptr<OpenRequests> requests_;
  std::map<DeviceId, Time> asked_;  ///< When each open request left.
  std::vector<std::function<void(DeviceId, Message&)>> amendments_;
  std::vector<std::function<void(const Reply&, Time)>> listeners_;
  std::vector<std::function<void(DeviceId)>> watchers_;
  std::function<void(DeviceId)> on_return_;
  std::optional<Askable> askable_;  ///< It is kept only once a draw has needed it.
};

}  // namespace starling
