// Including this header links the AVR versions of LossyLoop's three chip-specific functions.
#pragma once

#include <LossyLoop.h>
