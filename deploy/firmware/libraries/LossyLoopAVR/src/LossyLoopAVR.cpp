#include "LossyLoopAVR.h"

#include <avr/sleep.h>
#include <avr/wdt.h>

namespace lossyloop {

void startWatchdog(uint16_t ms) {
  // The watchdog counts 16 ms times a power of two.
  uint8_t step = WDTO_15MS;
  while (step < WDTO_2S && (32u << step) <= ms) ++step;
  MCUSR = 0;
  wdt_enable(step);
}

void feedWatchdog() {
#ifdef USBCON
  // On a Leonardo an upload closes the port at 1200 baud, and then counts on the watchdog's reset.
  if (Serial.baud() == 1200 && !Serial.dtr()) return;
#endif
  wdt_reset();
}

void idle(uint32_t us) {
  // The interrupt behind millis() ends the sleep within 64 * 256 clock cycles.
  const uint32_t longestSleepUs = 64UL * 256 / clockCyclesPerMicrosecond();
  if (us <= longestSleepUs + 50) return;
  set_sleep_mode(SLEEP_MODE_IDLE);
  sleep_mode();
}

}  // namespace lossyloop
