#include "sim/engine/scheduler.h"

#include <algorithm>
#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <exception>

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
    if (!std::exchange(may_have_work, false)) return;
    context.restart();
    context.poll();
  }

  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};  // One thread, so no locks.
  bool may_have_work = false;
  Slab<Parked> parked;
  std::exception_ptr failure;
};

Scheduler::Scheduler(std::uint64_t seed)
    : events_(seed), coroutines_(std::make_unique<Coroutines>()) {}

Scheduler::~Scheduler() = default;

void Scheduler::spawn(DeviceId device, std::function<Task<>()> start) {
  events_.at(now(), Phase::kDevice, device, [this, start = std::move(start)]() mutable {
    coroutines_->may_have_work = true;
    asio::co_spawn(coroutines_->context, std::move(start), [this](const std::exception_ptr& error) {
      if (error && !coroutines_->failure) coroutines_->failure = error;
    });
  });
}

Task<> Scheduler::sleep_until(Time time) {
  if (time == kNever) throw std::overflow_error("virtual time ran past its limit of 292 years");
  Ticket unused;
  co_await park(unused, "time to pass", time, Phase::kDevice);
}

Task<> Scheduler::take_turn() {
  Ticket unused;
  co_await park(unused, "its turn", now(), Phase::kTurn);
}

Task<> Scheduler::wait(Ticket& ticket, const char* what, Time deadline) {
  return park(ticket, what, std::max(deadline, now()), Phase::kDeadline);
}

Task<> Scheduler::park(Ticket& ticket, const char* what, Time until, Phase phase) {
  const auto keep = [this, &ticket, what, until, phase](auto handler) {
    const DeviceId device = events_.current().device;
    ticket = coroutines_->parked.add({device, what, {}, std::move(handler)});
    resume_at(until, phase, ticket);
  };
  return asio::async_initiate<const asio::use_awaitable_t<>&, void()>(keep, asio::use_awaitable);
}

void Scheduler::wake(Ticket ticket) { resume_at(now(), Phase::kDevice, ticket); }

void Scheduler::resume_at(Time time, Phase phase, Ticket ticket) {
  Coroutines::Parked* parked = coroutines_->parked.find(ticket);
  if (parked == nullptr) return;
  events_.cancel(parked->wake_up);
  parked->wake_up = events_.at(time, phase, parked->device, [this, ticket] {
    coroutines_->may_have_work = true;
    coroutines_->parked.take(ticket).resume();
  });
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
  coroutines_->parked.for_each(
      [&](const auto& parked) { waits.emplace_back(parked.device, parked.what); });
  std::ranges::stable_sort(waits, {}, &std::pair<DeviceId, const char*>::first);
  return waits;
}

void Scheduler::shut_down() {
  // Asio destroys an abandoned coroutine's frames from its context.
  coroutines_->parked.clear();
  coroutines_->may_have_work = true;
  coroutines_->run_ready();
  events_.clear();
}

}  // namespace starling
