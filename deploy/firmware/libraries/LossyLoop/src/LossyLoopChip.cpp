// The watchdog and the idle sleep, for each family of chips. They are weak symbols, so that a
// sketch can bring its own.
#include "LossyLoop.h"

#define REPLACEABLE __attribute__((weak))

#if defined(ARDUINO_ARCH_AVR)
#include <avr/sleep.h>
#include <avr/wdt.h>

// The old bootloader of the Nano and the Pro Mini leaves the watchdog running, so one watchdog
// reset would repeat for ever. These boards take the watchdog's interrupt, which comes first, and
// restart the sketch without the bootloader.
#if (defined(__AVR_ATmega328P__) || defined(__AVR_ATmega168__)) && !defined(ARDUINO_AVR_UNO)
#define RESTARTS_ITSELF
ISR(WDT_vect) {
  DDRB = DDRC = DDRD = 0;
  PORTB = PORTC = PORTD = 0;
  TCCR0A = TCCR0B = TCCR1A = TCCR1B = TCCR2A = TCCR2B = 0;
  TIMSK0 = TIMSK1 = TIMSK2 = EIMSK = PCICR = 0;
  UCSR0B = ADCSRA = ACSR = SPCR = TWCR = 0;
  wdt_disable();
  asm volatile("jmp 0");
}
#endif

REPLACEABLE void lossyloop::startWatchdog(uint16_t ms) {
  // The watchdog counts 16 ms times a power of two.
  uint8_t step = WDTO_15MS;
  while (step < WDTO_2S && (32u << step) <= ms) ++step;
  MCUSR = 0;
  wdt_enable(step);
#ifdef RESTARTS_ITSELF
  WDTCSR |= _BV(WDIE);
#endif
}

REPLACEABLE void lossyloop::feedWatchdog() {
#ifdef USBCON
  // On a Leonardo an upload closes the port at 1200 baud, and then counts on the watchdog's reset.
  if (Serial.baud() == 1200 && !Serial.dtr()) return;
#endif
  wdt_reset();
}

REPLACEABLE void lossyloop::idle(uint32_t us) {
  // The interrupt behind millis() ends the sleep within 64 * 256 clock cycles.
  const uint32_t longestSleepUs = 64UL * 256 / clockCyclesPerMicrosecond();
  if (us <= longestSleepUs + 50) return;
  set_sleep_mode(SLEEP_MODE_IDLE);
  sleep_mode();
}

#else

REPLACEABLE void lossyloop::idle(uint32_t) {}

// The range of the AVR's watchdog, which each of these can count too.
static inline uint32_t bounded(uint16_t ms) { return lossyloop::clamp<uint16_t>(ms, 16, 2048); }

#if defined(ARDUINO_ARCH_RENESAS)
#include <WDT.h>

// Only the first call after a reset counts, which has the sketch's longest timeout. The core
// rounds the time up, to as much as twice.
REPLACEABLE void lossyloop::startWatchdog(uint16_t ms) { WDT.begin(bounded(ms / 2)); }
REPLACEABLE void lossyloop::feedWatchdog() { WDT.refresh(); }

#elif defined(ARDUINO_ARCH_RP2040) && !defined(ARDUINO_ARCH_MBED)

REPLACEABLE void lossyloop::startWatchdog(uint16_t ms) { rp2040.wdt_begin(bounded(ms)); }
REPLACEABLE void lossyloop::feedWatchdog() { rp2040.wdt_reset(); }

#elif defined(ARDUINO_ARCH_STM32)
#include <IWatchdog.h>

REPLACEABLE void lossyloop::startWatchdog(uint16_t ms) { IWatchdog.begin(1000 * bounded(ms)); }
REPLACEABLE void lossyloop::feedWatchdog() { IWatchdog.reload(); }

#elif defined(ARDUINO_ARCH_ESP32)

// LossyLoopEsp32.c has these, since the core's header for the watchdog is not valid C++.
extern "C" void lossyloop_start_rtc_watchdog(uint32_t ms);
extern "C" void lossyloop_feed_rtc_watchdog();

REPLACEABLE void lossyloop::startWatchdog(uint16_t ms) { lossyloop_start_rtc_watchdog(bounded(ms)); }
REPLACEABLE void lossyloop::feedWatchdog() { lossyloop_feed_rtc_watchdog(); }

#else
#pragma message "LossyLoop has no watchdog for this board. Unless the sketch defines startWatchdog and feedWatchdog, a hang leaves the outputs as they are."

REPLACEABLE void lossyloop::startWatchdog(uint16_t) {}
REPLACEABLE void lossyloop::feedWatchdog() {}

#endif
#endif
