// A board under simavr, paced to real time. emulate-board builds and starts it, and has the manual.
#include <avr_adc.h>
#include <avr_uart.h>
#include <err.h>
#include <math.h>
#include <signal.h>
#include <sim_avr.h>
#include <sim_elf.h>
#include <sim_hex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "port.h"
#include "rigs.h"

enum { HZ = 16000000, SLICE_CYCLES = HZ / 2000, MAX_LAG_NS = 1000000, UART_ROOM = 60 };
enum { SLICES_A_CLOCK_ROW = 20, MCUSR = 0x54, EXTRF = 1 << 1 };
enum { ADCSRA = 0x7A, ADSC = 1 << 6, UCSR0A = 0xC0, U2X0 = 1 << 1, UBRR0L = 0xC4, UBRR0H = 0xC5 };

static avr_t *avr;
static const Board *board;
static const Rig *rig;
static double load;  // what is taken from each drive
static int port;
static FILE *trace;

static double drives[MAX_DRIVES];
static avr_cycle_count_t rig_cycle;  // how far the rig has been simulated
static uint8_t outgoing[256];
static size_t outgoing_size;
static size_t uart_room;
static int adc_hung;
static volatile sig_atomic_t reset_wanted, hang_wanted;

// Starts a row of the trace, whose value and line end the caller adds.
static void begin_row(const char *event) {
  fprintf(trace, "%.6f,%s,", (double)avr->cycle / HZ, event);
}

static void trace_event(const char *event) {
  if (!trace) return;
  begin_row(event);
  fputc('\n', trace);
}

static void advance_rig(void) {
  double net[MAX_DRIVES];
  for (int i = 0; i < MAX_DRIVES; ++i) net[i] = drives[i] - load;
  rig->advance(net, (double)(avr->cycle - rig_cycle) / HZ);
  rig_cycle = avr->cycle;
}

static void follow_pins(void) {
  double now[MAX_DRIVES] = {0};
  rig->read_drives(avr, board->pins, now);
  if (memcmp(now, drives, sizeof drives) == 0) return;
  advance_rig();
  memcpy(drives, now, sizeof drives);
  if (!trace) return;
  begin_row("drive");
  for (int i = 0; i < rig->drive_count; ++i) fprintf(trace, i ? " %.4f" : "%.4f", drives[i]);
  fputc('\n', trace);
}

// A sleeping chip skips ahead at no cost. Pacing is left to the main loop.
static void on_sleep(avr_t *, avr_cycle_count_t) { follow_pins(); }

static void on_conversion(avr_irq_t *, uint32_t value, void *) {
  const union { uint32_t value; avr_adc_mux_t mux; } trigger = {value};
  if (trigger.mux.kind != ADC_MUX_SINGLE) return;
  advance_rig();
  const double millivolts = fmin(fmax(rig->millivolts(trigger.mux.src), 0), rig->reference_mv);
  avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, trigger.mux.src), lround(millivolts));
  adc_hung = hang_wanted;
  if (adc_hung) trace_event("hang");
}

// A hung converter stays busy, so that analogRead() never returns.
static uint8_t on_adc_status(avr_t *, avr_io_addr_t, void *) {
  return avr->data[ADCSRA] | (adc_hung ? ADSC : 0);
}

static void on_uart_byte(avr_irq_t *, uint32_t byte, void *) {
  if (outgoing_size < sizeof outgoing) outgoing[outgoing_size++] = byte;
}

static void on_uart_empty(avr_irq_t *, uint32_t, void *) { uart_room = UART_ROOM; }

static void on_signal(int number) { *(number == SIGUSR1 ? &reset_wanted : &hang_wanted) = 1; }

static void log_errors(avr_t *, const int level, const char *format, va_list arguments) {
  if (level == LOG_ERROR) vfprintf(stderr, format, arguments);
}

// Between two ends that differ in baud rate, no byte arrives as it was sent.
static void cross_wire(uint8_t *bytes, size_t size) {
  const int divisor = (avr->data[UBRR0H] << 8 | avr->data[UBRR0L]) + 1;
  const double baud = (double)HZ / divisor / (avr->data[UCSR0A] & U2X0 ? 8 : 16);
  if (fabs(host_baud(port) / baud - 1) < 0.045) return;
  for (size_t i = 0; i < size; ++i) bytes[i] = bytes[i] << 3 | 0x80;
}

static void receive(void) {
  uint8_t bytes[UART_ROOM];
  const ssize_t size = read(port, bytes, uart_room);
  if (size <= 0) return;
  uart_room -= size;
  cross_wire(bytes, size);
  avr_irq_t *input = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT);
  for (ssize_t i = 0; i < size; ++i) avr_raise_irq(input, bytes[i]);
  if (!trace) return;
  begin_row("received");
  for (ssize_t i = 0; i < size; ++i) fprintf(trace, "%02x", bytes[i]);
  fputc('\n', trace);
}

// What no host reads is lost, as on a wire.
static void transmit(void) {
  if (outgoing_size == 0) return;
  cross_wire(outgoing, outgoing_size);
  (void)!write(port, outgoing, outgoing_size);
  outgoing_size = 0;
}

static avr_cycle_count_t end_sleep(avr_t *, avr_cycle_count_t, void *) { return 0; }

// The sketch begins, after a bootloader or by its own jump.
static void on_start(void) {
  hang_wanted = adc_hung = 0;
  if (avr->reset_pc) trace_event("start");
}

static void run_slice(void) {
  const avr_cycle_count_t end = avr->cycle + SLICE_CYCLES;
  avr_cycle_timer_register(avr, SLICE_CYCLES, end_sleep, NULL);
  while (avr->cycle < end) {
    const int state = avr_run(avr);
    if (avr->pc == 0 && avr->cycle) on_start();
    if (state == cpu_Done || state == cpu_Crashed) errx(1, "the firmware has crashed or halted");
  }
  follow_pins();
}

// Waits for the wall clock. After a stall the chip's clock slips, and never races to catch up.
static void pace(void) {
  static int64_t origin_ns;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t chip_ns = avr->cycle * 1000 / (HZ / 1000000);
  const int64_t lead_ns = origin_ns + chip_ns - (now.tv_sec * 1000000000LL + now.tv_nsec);
  if (lead_ns < -MAX_LAG_NS) origin_ns -= lead_ns;
  if (lead_ns > 0) nanosleep(&(struct timespec){.tv_nsec = lead_ns}, NULL);
}

// In place of the wall clock: a slice for each byte on the socket, which is echoed once it is done.
static void await_turn(int socket, unsigned slice) {
  char byte = 0;
  if ((slice && write(socket, &byte, 1) != 1) || read(socket, &byte, 1) != 1) exit(0);
}

static void (*reset_chip)(avr_t *);

static void on_reset(avr_t *) {
  if (reset_chip) reset_chip(avr);
  reset_wanted = hang_wanted = adc_hung = 0;
  trace_event("reset");
}

static void listen_to(uint32_t module, int event, avr_irq_notify_t handler) {
  avr_irq_register_notify(avr_io_getirq(avr, module, event), handler, NULL);
}

static void make_chip(const char *path) {
  static elf_firmware_t firmware;
  avr_global_logger_set(log_errors);
  if (elf_read_firmware(path, &firmware)) errx(1, "cannot load %s", path);
  avr = avr_make_mcu_by_name(board->chip);
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr->frequency = HZ;
  avr->vcc = avr->avcc = 5000;
  avr->aref = rig->reference_mv;
  avr->sleep = on_sleep;
  reset_chip = avr->reset;
  avr->reset = on_reset;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &(uint32_t){0});  // no echo, and no sleeps
  avr_register_io_read(avr, ADCSRA, on_adc_status, NULL);
  listen_to(AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_OUT_TRIGGER, on_conversion);
  listen_to(AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT, on_uart_byte);
  listen_to(AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUT_XON, on_uart_empty);
}

// From now on every reset runs the bootloader, as the board's fuses have it.
static void load_bootloader(const char *path) {
  ihex_chunk_p chunks;
  if (read_ihex_chunks(path, &chunks) < 1) errx(1, "cannot load %s", path);
  avr_loadcode(avr, chunks[0].data, chunks[0].size, board->boot_address);
  avr->reset_pc = avr->pc = board->boot_address;
  avr->codeend = avr->flashend;
}

// By the reset pin, which a bootloader tells from the watchdog and from power-up.
static void press_reset(void) {
  avr_reset(avr);
  avr->data[MCUSR] |= EXTRF;
}

int main(int argc, char **argv) {
  if (argc != 8 || !(rig = find_rig(argv[2])) || !(board = find_board(argv[3]))) {
    errx(2, "usage: FIRMWARE.elf RIG BOARD BOOTLOADER.hex LOAD TRACE CLOCK; a file may be ''");
  }
  char *rest;
  load = strtod(argv[5], &rest);
  if (*rest || !(fabs(load) <= 1)) errx(2, "--load takes a number from -1 to 1, such as 0.2");
  if (*argv[6]) {
    if (!(trace = fopen(argv[6], "w"))) err(2, "%s", argv[6]);
    setlinebuf(trace);
    fputs("time_s,event,value\n", trace);
  }
  const int out = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // parts of simavr print, and the port has to come first
  make_chip(argv[1]);
  if (*argv[4]) load_bootloader(argv[4]);
  signal(SIGUSR1, on_signal);
  signal(SIGUSR2, on_signal);
  const char *name;
  port = open_port(&name);
  dprintf(out, "%s\n", name);
  for (unsigned slice = 0;; ++slice) {
    *argv[7] ? await_turn(atoi(argv[7]), slice) : pace();
    // Opening a real board's port pulses its reset pin.
    if (reset_wanted || (avr->reset_pc && was_opened())) press_reset();
    if (avr->reset_pc && slice % SLICES_A_CLOCK_ROW == 0) trace_event("clock");
    receive();
    run_slice();
    transmit();
  }
}
