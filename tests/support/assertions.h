#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

namespace starling {

/// Passes if `message` holds every one of `parts`.
testing::AssertionResult says(const std::string& message, const std::vector<std::string>& parts);

/// Passes if `action` throws an InputError whose message holds every one of `parts`.
testing::AssertionResult refuses(const std::function<void()>& action,
                                 const std::vector<std::string>& parts);
/// The same for any exception.
testing::AssertionResult throws(const std::function<void()>& action,
                                const std::vector<std::string>& parts);

/// Infinite if the lengths differ or a number is NaN.
double largest_difference(const std::vector<double>& a, const std::vector<double>& b);

}  // namespace starling
