// Feeds the bench lines of microseconds to run and bytes in hex, and prints its outputs after each.
#include <iostream>
#include <string>

#include "bench.cpp"

static int16_t heater, valve;

int main() {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  on_outputs = [](int16_t first, int16_t second) { heater = first, valve = second; };
  power_up();
  const auto digit = [](char c) { return c <= '9' ? c - '0' : c - 'a' + 10; };
  uint64_t now_us = 0;
  uint32_t us;
  for (std::string line; std::cin >> us >> line;) {
    for (size_t i = 0; i < line.size(); i += 2) {
      const uint8_t byte = digit(line[i]) * 16 + digit(line[i + 1]);
      feed(&byte, 1);
    }
    run_until(now_us += us);
    std::cout << heater << ' ' << valve << '\n';
  }
}
