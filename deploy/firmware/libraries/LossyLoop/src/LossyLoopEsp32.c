// The RTC's watchdog resets a whole ESP32. The task watchdog would restart only the processors and
// a few peripherals, and so could leave an output on.
#ifdef ARDUINO_ARCH_ESP32
#include <hal/wdt_hal.h>
#include <soc/rtc.h>

static wdt_hal_context_t watchdog;

void lossyloop_start_rtc_watchdog(uint32_t ms) {
  const uint32_t cycles = ms * rtc_clk_slow_freq_get_hz() / 1000;
  wdt_hal_init(&watchdog, WDT_RWDT, 0, false);
  wdt_hal_write_protect_disable(&watchdog);
  wdt_hal_config_stage(&watchdog, WDT_STAGE0, cycles, WDT_STAGE_ACTION_RESET_RTC);
  wdt_hal_enable(&watchdog);
  wdt_hal_write_protect_enable(&watchdog);
}

void lossyloop_feed_rtc_watchdog(void) {
  if (!watchdog.rwdt_dev) return;  // not started
  wdt_hal_write_protect_disable(&watchdog);
  wdt_hal_feed(&watchdog);
  wdt_hal_write_protect_enable(&watchdog);
}
#endif
