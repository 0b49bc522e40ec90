// As much of Arduino as the library may use. It shows that nothing there is tied to the AVR.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

unsigned long micros();

class Stream {
 public:
  int read();
  void write(const uint8_t *bytes, size_t size);
};
