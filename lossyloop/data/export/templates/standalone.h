// Runs the law of law.h with no host, in the place of lossyloop::Board. Written by lossyloop.
//
// It takes lines of text over the serial port:
//   a number for each sensor, with spaces between   the new setpoint
//   stop                                            go to the safe outputs, and stay there
//   start                                           begin again, after a stop or a fault
//   ?                                               show the readings, the setpoint and the inputs
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "law.h"
#include "src/LossyLoop.h"

namespace standalone {

const uint32_t PERIOD_US = {{period_us}};
const uint32_t SWITCH_US = {{switch_us}};  // from a sample to the switch of the outputs, as learned
const uint16_t TIMEOUT_MS = {{timeout_ms}};  // the watchdog ends a hang within half of this

// The scenario's calibration: a value is scale * raw + offset.
const float SENSOR_SCALE[] = {{sensors | map(attribute="scale") | list | floats}};
const float SENSOR_OFFSET[] = {{sensors | map(attribute="offset") | list | floats}};
const struct Drive {
  float scale, offset;
  int16_t lowest, highest, safe;
} DRIVES[] = {
{% for drive in drives %}
    {{"{"}}{{drive.scale | floats}}, {{drive.offset | floats}}, {{drive.lowest}}, {{drive.highest}}, {{safe[loop.index0]}}},
{% endfor %}
};

// The soft limits, or else the state limits. A setpoint beyond them is refused.
const float SETPOINT_MIN[] = {{setpoint_min | floats}};
const float SETPOINT_MAX[] = {{setpoint_max | floats}};

enum Phase : uint8_t { Running, Stopped, Tripped, TooSlow, OtherSafe };

// What a reset must not undo, since opening the serial port resets most AVR boards.
struct Status {
  float setpoint[LAW_SENSORS];
  Phase phase;
  uint8_t fault, sensor;  // why the law tripped
  uint32_t checksum;

  // It is wrong after a power cut, and after another build is uploaded.
  uint32_t sum() const {
    uint32_t hash = 0;
    for (const char *c = __DATE__ __TIME__; *c; ++c) hash = 31 * hash + *c;
    for (size_t i = 0; i < offsetof(Status, checksum); ++i) {
      hash = 31 * hash + reinterpret_cast<const uint8_t *>(this)[i];
    }
    return hash;
  }
  void keep() { checksum = sum(); }
};
#ifdef __AVR__
__attribute__((section(".noinit")))
#endif
static Status status;

class Board : private lossyloop::Channels {
 public:
  template <size_t SENSORS, size_t ACTUATORS>
  Board(Stream &stream, const char *name, const lossyloop::Sensor (&sensors)[SENSORS],
        const lossyloop::Actuator (&actuators)[ACTUATORS], uint16_t maxTimeoutMs)
      : Channels(stream, name, sensors, actuators, maxTimeoutMs) {
    static_assert(SENSORS == LAW_SENSORS, "the law is for another number of sensors");
    static_assert(ACTUATORS == LAW_INPUTS, "the law is for another number of actuators");
  }

  void begin() {
    Channels::begin();
    lossyloop::startWatchdog((TIMEOUT_MS < maxTimeoutMs_ ? TIMEOUT_MS : maxTimeoutMs_) / 2);
    if (status.checksum == status.sum()) return;
    status.phase = Running;
    for (uint8_t i = 0; i < LAW_SENSORS; ++i) {
      status.setpoint[i] = lossyloop::clamp(law_setpoint[i], SETPOINT_MIN[i], SETPOINT_MAX[i]);
    }
  }

  // One byte a call, so that no flood of bytes can keep the board from its clock.
  void poll() {
    lossyloop::feedWatchdog();
    if (!booted_) {
      booted_ = true;
      status.phase == Running ? start() : answer();
    }
    const uint32_t spareUs = status.phase == Running ? keepTime() : 10000;
    if (spareUs == 0) return;
    const int byte = stream_.read();
    if (byte < 0) {
      lossyloop::idle(spareUs);
    } else if (byte != '\n' && byte != '\r') {
      if (length_ < sizeof line_) line_[length_++] = byte ? byte : '#';
    } else if (length_) {
      obey();
      length_ = 0;
    }
  }

 private:
  void start() {
    for (uint8_t i = 0; i < LAW_INPUTS; ++i) {
      if (actuators_[i].safe != DRIVES[i].safe) return halt(OtherSafe);
    }
    law_reset(&law_);
    status.phase = Running;
    status.keep();
    lateness_ = 0;
    switched_ = true;
    tickBeganUs_ = uint32_t(micros()) - PERIOD_US;
  }

  void halt(Phase why) {
    makeSafe();
    status.phase = why;
    status.keep();
    report();
  }

  // Does the next step if it is due and returns 0, or returns the time until it is.
  uint32_t keepTime() {
    const uint32_t ageUs = uint32_t(micros()) - tickBeganUs_;
    const uint32_t dueUs = switched_ ? PERIOD_US : SWITCH_US;
    if (ageUs < dueUs) return dueUs - ageUs;
    if (switched_) {
      // The clock slips after a late tick. The law is wrong at a slower rate, so many end the run.
      const bool late = ageUs - PERIOD_US > PERIOD_US / 4;
      tickBeganUs_ += late ? ageUs : PERIOD_US;
      lateness_ += late ? 10 : lateness_ ? -1 : 0;
      lateness_ < 100 ? control() : halt(TooSlow);
    } else {
      switchOutputs();
    }
    switched_ = !switched_;
    return 0;
  }

  void measure() {
    sense(y_);
    for (uint8_t i = 0; i < LAW_SENSORS; ++i) y_[i] = SENSOR_SCALE[i] * y_[i] + SENSOR_OFFSET[i];
  }

  void control() {
    measure();
    for (uint8_t i = 0; i < LAW_INPUTS; ++i) law_.applied[i] = applied(i);
    if (!law_step(&law_, y_, status.setpoint, u_)) return;
    status.fault = law_.fault;
    status.sensor = law_.sensor;
    halt(Tripped);
  }

  void switchOutputs() {
    for (uint8_t i = 0; i < LAW_INPUTS; ++i) {
      const float raw = (u_[i] - DRIVES[i].offset) / DRIVES[i].scale;
      const int16_t target = lround(lossyloop::clamp<float>(raw, DRIVES[i].lowest, DRIVES[i].highest));
      move(i, target, actuators_[i].slew * (PERIOD_US * 1e-6f));
    }
    writeOutputs(applied_);
  }

  float applied(uint8_t i) const { return DRIVES[i].scale * applied_[i] + DRIVES[i].offset; }

  void obey() {
    if (length_ == sizeof line_) return refuse();
    while (length_ && line_[length_ - 1] == ' ') --length_;
    line_[length_] = '\0';
    if (strcmp(line_, "stop") == 0) return halt(Stopped);
    if (strcmp(line_, "start") == 0) {
      if (status.phase != Running) start();
    } else if (strcmp(line_, "?") != 0 && !takeSetpoint()) {
      return refuse();
    }
    answer();
  }

  void answer() {
    if (status.phase != Running) measure();
    report();
  }

  bool takeSetpoint() {
    float wanted[LAW_SENSORS];
    char *rest = line_;
    for (uint8_t i = 0; i < LAW_SENSORS; ++i) {
      const char *const word = rest;
      wanted[i] = strtod(word, &rest);
      if (rest == word || (*rest && *rest != ' ') || !isfinite(wanted[i])) return false;
      if (wanted[i] < SETPOINT_MIN[i] || wanted[i] > SETPOINT_MAX[i]) return false;
    }
    if (*rest) return false;
    memcpy(status.setpoint, wanted, sizeof wanted);
    status.keep();
    return true;
  }

  void refuse() {
    stream_.print(F("refused: send stop, start, ? or a setpoint with a decimal point:"));
    for (uint8_t i = 0; i < LAW_SENSORS; ++i) {
      show(sensors_[i].name, SETPOINT_MIN[i]);
      stream_.print(F(" to "));
      stream_.print(SETPOINT_MAX[i], 4);
    }
    stream_.println();
  }

  void report() {
    if (status.phase == Running) {
      stream_.print(F("running:"));
    } else if (status.phase == Stopped) {
      stream_.print(F("stopped:"));
    } else {
      stream_.print(F("fault: "));
      explain();
      stream_.print(';');
    }
    for (uint8_t i = 0; i < LAW_SENSORS; ++i) {
      show(sensors_[i].name, y_[i]);
      show("setpoint", status.setpoint[i]);
    }
    for (uint8_t i = 0; i < LAW_INPUTS; ++i) show(actuators_[i].name, applied(i));
    stream_.println();
  }

  void explain() {
    if (status.phase == TooSlow) stream_.print(F("the board cannot keep the law's rate"));
    if (status.phase == OtherSafe) stream_.print(F("the sketch's safe output is not the scenario's"));
    if (status.phase != Tripped) return;
    stream_.print(status.fault == LAW_NOT_FINITE ? "input" : sensors_[status.sensor].name);
    stream_.print(status.fault == LAW_PAST_LIMIT    ? F(" passed its limits")
                  : status.fault == LAW_NO_READING  ? F(" gives no reading")
                  : status.fault == LAW_NO_RESPONSE ? F(" does not respond")
                                                    : F(" is not finite"));
  }

  void show(const char *name, float value) {
    lossyloop::feedWatchdog();
    stream_.print(' ');
    stream_.print(name);
    stream_.print(' ');
    stream_.print(value, 4);
  }

  law_state law_;
  float y_[LAW_SENSORS], u_[LAW_INPUTS];

  bool booted_ = false;
  uint32_t tickBeganUs_ = 0;
  bool switched_ = false;
  uint8_t lateness_ = 0;

  char line_[14 * LAW_SENSORS + 8];
  uint8_t length_ = 0;
};

}  // namespace standalone
