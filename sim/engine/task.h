#pragma once

#include <utility>  // Some Boost versions' awaitable.hpp need this first.

#include <boost/asio/awaitable.hpp>

namespace starling {

/// A coroutine that runs in virtual time. It starts when it is awaited.
template <class Result = void>
using Task = boost::asio::awaitable<Result>;

}  // namespace starling
