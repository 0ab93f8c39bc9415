#include "sim/engine/scheduler.h"

#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <exception>
#include <map>

namespace starling {

namespace asio = boost::asio;

struct Scheduler::Coroutines {
  struct Parked {
    DeviceId device;
    const char* what;
    EventKey wake_up;
    asio::any_completion_handler<void()> resume;
  };

  void run_ready() {
    context.restart();
    context.poll();
  }

  asio::io_context context{1};
  std::map<Ticket, Parked> parked;
  Ticket last_ticket = 0;
  std::exception_ptr failure;
};

Scheduler::Scheduler(std::uint64_t seed)
    : events_(seed), coroutines_(std::make_unique<Coroutines>()) {}

Scheduler::~Scheduler() = default;

void Scheduler::spawn(DeviceId device, std::function<Task<>()> start) {
  events_.at(now(), Phase::kDevice, device, [this, start = std::move(start)]() mutable {
    asio::co_spawn(coroutines_->context, std::move(start), [this](const std::exception_ptr& error) {
      if (error && !coroutines_->failure) coroutines_->failure = error;
    });
  });
}

Task<> Scheduler::sleep_until(Time time) {
  if (time == kNever) throw std::overflow_error("virtual time ran past its limit of 292 years");
  Ticket unused = 0;
  co_await park(unused, "time to pass", time, Phase::kDevice);
}

Task<> Scheduler::take_turn() {
  Ticket unused = 0;
  co_await park(unused, "its turn", now(), Phase::kTurn);
}

Task<> Scheduler::wait(Ticket& ticket, const char* what, Time deadline) {
  return park(ticket, what, std::max(deadline, now()), Phase::kDeadline);
}

Task<> Scheduler::park(Ticket& ticket, const char* what, Time until, Phase phase) {
  const Ticket mine = ticket = ++coroutines_->last_ticket;
  const DeviceId device = events_.current().device;
  const auto keep = [this, mine, device, what, until, phase](auto handler) {
    const EventKey wake_up = events_.at(until, phase, device, [this, mine] { resume(mine); });
    coroutines_->parked.emplace(mine,
                                Coroutines::Parked{device, what, wake_up, std::move(handler)});
  };
  return asio::async_initiate<const asio::use_awaitable_t<>&, void()>(keep, asio::use_awaitable);
}

void Scheduler::wake(Ticket ticket) {
  const auto found = coroutines_->parked.find(ticket);
  if (found == coroutines_->parked.end()) return;
  Coroutines::Parked& parked = found->second;
  events_.cancel(parked.wake_up);
  parked.wake_up =
      events_.at(now(), Phase::kDevice, parked.device, [this, ticket] { resume(ticket); });
}

void Scheduler::resume(Ticket ticket) {
  std::move(coroutines_->parked.extract(ticket).mapped().resume)();
}

bool Scheduler::step() {
  try {
    if (!events_.step()) return false;
    coroutines_->run_ready();
    if (coroutines_->failure) std::rethrow_exception(std::exchange(coroutines_->failure, nullptr));
    return true;
  } catch (const RunError&) {
    throw;
  } catch (const Abandoned&) {
    throw;
  } catch (const std::exception& error) {
    throw RunError(events_.current(), error.what());
  }
}

std::vector<std::pair<DeviceId, const char*>> Scheduler::waiting() const {
  std::vector<std::pair<DeviceId, const char*>> waits;
  waits.reserve(coroutines_->parked.size());
  for (const auto& [ticket, parked] : coroutines_->parked) {
    waits.emplace_back(parked.device, parked.what);
  }
  return waits;
}

void Scheduler::shut_down() {
  // Asio destroys an abandoned coroutine's frames from its context.
  coroutines_->parked.clear();
  coroutines_->run_ready();
  events_.clear();
}

}  // namespace starling
