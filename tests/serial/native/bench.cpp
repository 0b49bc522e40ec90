// The firmware's library on a virtual clock, for ctypes.
#include <LossyLoop.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

static const lossyloop::Sensor SENSORS[] = {{"level", "count"}, {"flow", "count"}};
static const lossyloop::Actuator ACTUATORS[] = {
    {"heater", "pwm", 0, 200, 0, lossyloop::NO_SLEW_LIMIT},
    {"valve", "step", -100, 100, 40, 1000},
};

static Stream stream;
static std::optional<lossyloop::Board> board;
static std::deque<uint8_t> incoming;
static std::vector<uint8_t> outgoing;
static uint64_t until_us;

extern "C" {
uint64_t clock_us;
uint32_t sensor_delay_us;
uint16_t watchdog_ms;
float sensor_values[2];
void (*on_outputs)(int16_t, int16_t);

void power_up() {
  incoming.clear();
  outgoing.clear();
  board.emplace(stream, "bench", SENSORS, ACTUATORS, 1000);
  board->begin();
}

void feed(const uint8_t *bytes, size_t size) {
  incoming.insert(incoming.end(), bytes, bytes + size);
}

// Returns how many bytes the board has sent, which `sent` then holds.
const uint8_t *sent;
size_t run_until(uint64_t us) {
  outgoing.clear();
  for (until_us = us; clock_us < until_us; ++clock_us) board->poll();
  sent = outgoing.data();
  return outgoing.size();
}
}

unsigned long micros() { return uint32_t(clock_us); }

int Stream::read() {
  if (incoming.empty()) return -1;
  const uint8_t byte = incoming.front();
  incoming.pop_front();
  return byte;
}
void Stream::write(const uint8_t *bytes, size_t size) {
  outgoing.insert(outgoing.end(), bytes, bytes + size);
}

void readSensors(float *values) {
  std::copy_n(sensor_values, 2, values);
  clock_us += sensor_delay_us;
}
void writeOutputs(const int16_t *values) { on_outputs(values[0], values[1]); }

void lossyloop::startWatchdog(uint16_t ms) { watchdog_ms = ms; }
void lossyloop::feedWatchdog() {}
void lossyloop::idle(uint32_t us) { clock_us = std::min(clock_us + us, until_us) - 1; }
