// As much of Arduino as the library may use. Building against it shows that the library is portable.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

unsigned long micros();

class Stream {
 public:
  int read();
  void write(uint8_t byte);
  void write(const uint8_t *bytes, size_t size);
};
