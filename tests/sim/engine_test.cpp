#include <array>

#include <set>

#include "sim/contacts/contacts.h"
#include "sim/engine/channel.h"
#include "sim/engine/scheduler.h"
#include "tests/support/assertions.h"

namespace starling::engine_test {
namespace {

void run_out(auto& engine) {
  while (engine.step()) {
  }
}

TEST(Time, AHalfNanosecondRoundsUp) {
  for (const long double nanoseconds : {0.0L, 0.49L, 0.5L, 1.5L, 2.5L, 2.51L, 1e18L + 0.5L})
    EXPECT_EQ(nearest_time(nanoseconds), std::llround(nanoseconds));
}

TEST(EventQueue, OrdersByTimeThenPhaseThenAge) {
  EventQueue events(0);
  std::string order;
  events.at(2, Phase::kArrival, 0, [&] { order += 'e'; });
  events.at(1, Phase::kContactStart, 0, [&] { order += 'd'; });
  events.at(1, Phase::kContactEnd, 0, [&] { order += 'c'; });
  events.at(1, Phase::kDevice, 0, [&] { order += 'a'; });
  events.at(1, Phase::kDevice, 0, [&] { order += 'b'; });
  events.cancel(events.at(1, Phase::kDevice, 0, [&] { order += 'x'; }));
  run_out(events);
  EXPECT_EQ(order, "abcde");
  EXPECT_TRUE(throws([&] { events.at(1, Phase::kDevice, 0, [] {}); }, {"past"}));
}

TEST(EventQueue, CancellingMostEventsKeepsTheRestInOrder) {
  EventQueue events(0);
  std::vector<Time> ran;
  std::vector<EventKey> cancelled;
  for (Time i = 0; i < 1000; ++i) {
    const Time time = i * 377 % 1000;
    const EventKey key = events.at(time, Phase::kDevice, 0, [&] { ran.push_back(events.now()); });
    if (time % 250 == 0) continue;
    events.cancel(key);
    cancelled.push_back(key);
  }
  for (const EventKey key : cancelled) events.cancel(key);  // Other events have their cells now.
  run_out(events);
  EXPECT_EQ(ran, (std::vector<Time>{0, 250, 500, 750}));
}

TEST(EventQueue, KeepsTheOrderOfTimeUnderFewAndManyDelays) {
  for (const int delays : {1, 3, 40}) {
    EventQueue events(0);
    Random random(delays);
    std::multiset<Time> expected;
    for (int turn = 0; turn < 20'000; ++turn) {
      const Time time = events.now() + (10 * (1 + random.below(delays)));
      const EventKey key =
          events.at(time, turn % 3 == 0 ? Phase::kContactEnd : Phase::kDevice, 0, [] {});
      expected.insert(time);
      if (random.below(3) == 0) {
        events.cancel(key);
        expected.erase(expected.find(time));
      }
      if (expected.empty() || random.below(2) == 0) continue;
      ASSERT_EQ(events.next_time(), *expected.begin());
      ASSERT_TRUE(events.step());
      ASSERT_EQ(events.now(), expected.extract(expected.begin()).value());
    }
    EXPECT_EQ(events.size(), expected.size());
  }
}

TEST(EventQueue, AKeyCancelsNothingOnceItsEventHasBegun) {
  EventQueue events(0);
  std::string order;
  EventKey own;
  own = events.at(1, Phase::kDevice, 0, [&] {
    events.at(1, Phase::kDevice, 0, [&] { order += 'b'; });
    events.cancel(own);
    order += 'a';
  });
  events.at(2, Phase::kDevice, 0, [] { throw std::runtime_error("broken"); });
  events.cancel(events.at(3, Phase::kDevice, 0, [&] { order += 'x'; }));
  events.at(4, Phase::kDevice, 0, [&] { order += 'c'; });
  EXPECT_TRUE(throws([&] { run_out(events); }, {"broken"}));
  events.at(5, Phase::kDevice, 0, [&] { order += 'd'; });
  events.cancel(own);
  EXPECT_EQ(events.size(), 2U);
  EXPECT_EQ(events.next_time(), 4);
  run_out(events);
  EXPECT_EQ(order, "abcd");
}

TEST(RunAhead, GivesEveryEncounterInOrderAndThenTheError) {
  constexpr Time kCount = 40'000;
  const ContactSchedule::Next next =
      run_ahead([time = Time{0}]() mutable -> std::optional<Encounter> {
        if (time == kCount) throw std::runtime_error("too many links");
        return Encounter{0, 1, time++, kCount};
      });
  for (Time time = 0; time < kCount; ++time) ASSERT_EQ(next().value().start, time);
  EXPECT_TRUE(throws(next, {"too many links"}));
  EXPECT_EQ(run_ahead([] { return std::optional<Encounter>(); })(), std::nullopt);
}

TEST(EventQueue, NoDeviceWinsEveryTie) {
  EventQueue events(0);
  std::array<int, 3> wins{};
  Time last = -1;
  for (Time time = 0; time < 3000; ++time) {
    for (const DeviceId device : {0, 1, 2}) {
      events.at(time, Phase::kDevice, device, [&, device, time = static_cast<int>(time)] {
        if (std::exchange(last, time) != time) ++wins.at(device);
      });
    }
  }
  run_out(events);
  for (const int count : wins) EXPECT_NEAR(count, 1000, 100);
}

TEST(Scheduler, AWaitEndsWithAnItemOrItsDeadline) {
  Scheduler scheduler(0);
  Channel<int> channel(scheduler, "a number");
  std::vector<std::pair<Time, int>> seen;
  scheduler.spawn(0, [&]() -> Task<> {
    for (const Time deadline : {5, 10, 20}) {
      const std::optional<int> item = co_await channel.pop(deadline);
      seen.emplace_back(scheduler.now(), item.value_or(-1));
    }
  });
  scheduler.spawn(1, [&]() -> Task<> {
    co_await scheduler.sleep_until(10);
    channel.push(7);
  });
  run_out(scheduler);
  EXPECT_EQ(seen, (decltype(seen){{5, -1}, {10, 7}, {20, -1}}));
}

TEST(Scheduler, AnExceptionComesOutWithItsDeviceAndTime) {
  Scheduler scheduler(0);
  scheduler.spawn(3, [&]() -> Task<> {
    co_await scheduler.sleep_until(42);
    throw std::runtime_error("broken");
  });
  try {
    run_out(scheduler);
    FAIL() << "the exception was swallowed";
  } catch (const RunError& error) {
    EXPECT_EQ(error.origin().device, 3);
    EXPECT_EQ(error.origin().time, 42);
    EXPECT_STREQ(error.what(), "broken");
  }
}

TEST(Scheduler, ListsAndFreesWhoeverStillWaits) {
  Scheduler scheduler(0);
  Channel<int> channel(scheduler, "a number");
  const auto held = std::make_shared<int>();
  scheduler.spawn(4, [&, held]() -> Task<> { co_await channel.pop(); });
  run_out(scheduler);
  ASSERT_EQ(scheduler.waiting().size(), 1);
  EXPECT_EQ(scheduler.waiting()[0].first, 4);
  EXPECT_STREQ(scheduler.waiting()[0].second, "a number");
  scheduler.shut_down();
  EXPECT_EQ(held.use_count(), 1);
}

}  // namespace
}  // namespace starling::engine_test
