/* A control law that lossyloop learned, in C99 with no heap.
 *
 *     {{name}}_state s;
 *     {{name}}_reset(&s);
 *     {{name}}_step(&s, y, setpoint, u);    once every {{NAME}}_PERIOD_S
 *
 * It is an observer with integral action, and state feedback, for a loop that loses no commands.
 * It keeps to the input and slew limits. It does not plan around soft limits.
 * Do not compile it with -ffast-math, which removes the checks for lost readings.
 */
#ifndef {{NAME}}_H_INCLUDED
#define {{NAME}}_H_INCLUDED

#include <math.h>
#include <string.h>

#define {{NAME}}_SENSORS {{plant.sensors | length}}
#define {{NAME}}_INPUTS {{plant.actuators | length}}
#define {{NAME}}_ORDER {{order}} /* of the observer */
#define {{NAME}}_PERIOD_S {{(plant.period_s or 0.0) | float}} /* 0 if unknown */

/* After a fault, the input is the safe one until the next reset. */
typedef enum {
    {{NAME}}_OK,
    {{NAME}}_PAST_LIMIT,  /* a reading was outside its state limits */
    {{NAME}}_NO_READING,  /* a sensor read NAN {{plant.max_lost_samples}} times in a row */
    {{NAME}}_NO_RESPONSE, /* a sensor has stopped following the inputs */
    {{NAME}}_NOT_FINITE   /* the setpoint, or the input that it asks for, was not a number */
} {{name}}_fault;

typedef struct {
    {{name}}_fault fault;
    int sensor; /* the one that caused the fault */
    /* The last input. If the actuator did something else, put that here before the next step. */
    float applied[{{NAME}}_INPUTS];

    int started;
    float command[{{NAME}}_INPUTS];
    float reference[{{NAME}}_SENSORS]; /* it ramps to the setpoint; as a deviation */
    float x[{{NAME}}_ORDER]; /* outputs, earlier outputs, earlier inputs and loads, as deviations */
    struct {
        long lost, repeats; /* readings in a row */
        float last, still_load; /* the last reading, and the load when that began to repeat */
        float variance; /* of the recent innovations */
        int set_aside;
    } sensors[{{NAME}}_SENSORS];
    float worst_error;
    long waited; /* ticks since the error was last falling */
} {{name}}_state;

/* The run's last setpoint, and the equilibrium there. Deviations from it keep their digits. */
static const float {{name}}_setpoint[] = {{law.setpoint | floats}};
static const float {{name}}_y0[] = {{law.y | floats}};
static const float {{name}}_u0[] = {{law.u | floats}};

static const float {{name}}_y_min[] = {{plant.state_min | floats}};
static const float {{name}}_y_max[] = {{plant.state_max | floats}};
{% if wraps %}
static const float {{name}}_turn[] = {{plant.wrap | floats}}; /* 0 where a sensor does not wrap */
{% endif %}
static const float {{name}}_u_min[] = {{plant.actuation.input_min | floats}};
static const float {{name}}_u_max[] = {{plant.actuation.input_max | floats}};
static const float {{name}}_u_safe[] = {{plant.actuation.safe_input | floats}};
static const float {{name}}_slew[] = {{law.move | floats}}; /* in a tick */
static const float {{name}}_ramp[] = {{law.setpoint_move | floats}}; /* of the setpoint, in a tick */

static const float {{name}}_variance[] = {{(law.linear.innovation_std ** 2) | floats}}; /* of the innovations */
static const float {{name}}_frozen_load[] = {{check.frozen_load | floats}};
static const float {{name}}_suspect_load[] = {{check.suspect_load | floats}};
static const float {{name}}_error_weight[] = {{check.error_weight | floats}};

static inline float {{name}}_clip(float value, float lowest, float highest)
{
    return value < lowest ? lowest : value > highest ? highest : value;
}

/* The time update, for the applied input a. Nothing winds up, as a is within the limits. */
static inline void {{name}}_predict(float *x, const float *a)
{
    {{predict | indent(4)}}
}

/* The measurement update, for the innovation e. */
static inline void {{name}}_correct(float *x, const float *e)
{
    {{correct | indent(4)}}
}

/* State feedback, and feedforward of the loads and the setpoint r. */
static inline void {{name}}_feedback(const float *x, const float *r, float *v)
{
    {{feedback | indent(4)}}
}

static inline void {{name}}_reset({{name}}_state *s)
{
    memset(s, 0, sizeof *s);
    memcpy(s->applied, {{name}}_u_safe, sizeof s->applied);
    memcpy(s->command, {{name}}_u_safe, sizeof s->command);
}

static inline int {{name}}_trip({{name}}_state *s, {{name}}_fault fault, int sensor)
{
    s->fault = fault;
    s->sensor = sensor;
    return 0;
}

/* A reading far from its prediction is set aside, but at most {{burst}} in a row. */
static inline int {{name}}_is_outlier({{name}}_state *s, int i, float e)
{
    const float square = e * e, recent = s->sensors[i].variance;
    const float usual = recent > {{name}}_variance[i] ? recent : {{name}}_variance[i];
    if (square <= {{(outlier ** 2) | floats}} * usual || ++s->sensors[i].set_aside > {{burst}}) s->sensors[i].set_aside = 0;
    if (!s->sensors[i].set_aside) s->sensors[i].variance += 0.08f * (square - recent);
    return s->sensors[i].set_aside;
}

/* Moves the observer on by a tick. Returns whether its estimate is fit to act on. */
static inline int {{name}}_observe({{name}}_state *s, const float *y{{", const float *setpoint" * wraps}})
{
    float a[{{NAME}}_INPUTS], e[{{NAME}}_SENSORS];
    int sighted = 1;
    for (int i = 0; i < {{NAME}}_INPUTS; i++) a[i] = s->applied[i] - {{name}}_u0[i];
    if (s->started) {{name}}_predict(s->x, a);
    for (int i = 0; i < {{NAME}}_SENSORS; i++) {
        float reading = y[i];
        if (!isfinite(reading)) {
            if (++s->sensors[i].lost >= {{plant.max_lost_samples}}) return {{name}}_trip(s, {{NAME}}_NO_READING, i);
            if (!s->started || s->sensors[i].lost >= {{blind_ticks}}) sighted = 0;
            e[i] = 0;
            continue;
        }
        s->sensors[i].lost = 0;
{% if wraps %}
        if ({{name}}_turn[i] > 0) { /* the first reading is on the turn nearest the setpoint */
            const float turn = {{name}}_turn[i], expected = s->started ? {{name}}_y0[i] + s->x[i]
                : {{name}}_clip(setpoint[i], {{name}}_y_min[i] + turn / 2, {{name}}_y_max[i] - turn / 2);
            reading += turn * roundf((expected - reading) / turn);
        }
{% endif %}
        if (reading < {{name}}_y_min[i] || reading > {{name}}_y_max[i])
            return {{name}}_trip(s, {{NAME}}_PAST_LIMIT, i);
        e[i] = (reading - {{name}}_y0[i]) - s->x[i];
        if (s->started && {{name}}_is_outlier(s, i, e[i])) e[i] = 0;
    }
    if (s->started) {
        {{name}}_correct(s->x, e);
    } else if (sighted) { /* as if the outputs and the input had long stood still */
        for (int i = 0; i < {{law.layout.states}}; i++)
            s->x[i] = i < {{law.layout.first_input}} ? e[i % {{NAME}}_SENSORS] : a[(i - {{law.layout.first_input}}) % {{NAME}}_INPUTS];
        for (int i = 0; i < {{NAME}}_SENSORS; i++) s->reference[i] = e[i];
        s->started = 1;
    }
    return sighted;
}

/* To the observer, a plant that ignores its input has a load that cancels it. That is a fault if
 * the reading stands still meanwhile, or if an input is saturated and the error is not falling. */
static inline int {{name}}_responds({{name}}_state *s, const float *y, const float *setpoint)
{
    int driven = 0, saturated = 0, suspect = -1;
    float error = 0;
    for (int i = 0; i < {{NAME}}_INPUTS; i++) {
        const float u = s->command[i];
        if (u == {{name}}_u_safe[i]) continue;
        driven = 1;
        if (u <= {{name}}_u_min[i] || u >= {{name}}_u_max[i]) saturated = 1;
    }
    for (int i = 0; i < {{NAME}}_SENSORS; i++) {
        const float load = s->x[{{law.layout.states}} + i];
        if (isfinite(y[i]) && y[i] != s->sensors[i].last) {
            s->sensors[i].last = y[i];
            s->sensors[i].repeats = 0;
        }
        if (!driven || s->sensors[i].repeats < {{check.still_ticks}}) {
            s->sensors[i].repeats = driven ? s->sensors[i].repeats + 1 : 0;
            s->sensors[i].still_load = load;
        } else if (fabsf(load - s->sensors[i].still_load) > {{name}}_frozen_load[i]) {
            return {{name}}_trip(s, {{NAME}}_NO_RESPONSE, i);
        }
        if (fabsf(load) > {{name}}_suspect_load[i]) suspect = i;
        error += {{name}}_error_weight[i] * fabsf({{name}}_y0[i] - setpoint[i] + s->x[i]);
    }
    if (!saturated || suspect < 0 || error < 1 || error < s->worst_error - 1) s->waited = 0;
    if (s->waited == 0 || error > s->worst_error) s->worst_error = error;
    return ++s->waited <= {{check.patience}} || {{name}}_trip(s, {{NAME}}_NO_RESPONSE, suspect);
}

/* One tick. y and setpoint have a value for each sensor, and NAN in y is a lost reading. */
static inline {{name}}_fault {{name}}_step({{name}}_state *s, const float *y, const float *setpoint, float *u)
{
    float v[{{NAME}}_INPUTS];
    int acting = !s->fault && {{name}}_observe(s, y{{", setpoint" * wraps}}) && {{name}}_responds(s, y, setpoint);
    for (int i = 0; i < {{NAME}}_SENSORS; i++) {
        const float r = setpoint[i] - {{name}}_setpoint[i], gap = s->reference[i] - r;
        s->reference[i] = r + (gap - {{name}}_clip(gap, -{{name}}_ramp[i], {{name}}_ramp[i]));
    }
    {{name}}_feedback(s->x, s->reference, v);
    for (int i = 0; i < {{NAME}}_INPUTS; i++)
        if (acting && !isfinite(v[i])) acting = {{name}}_trip(s, {{NAME}}_NOT_FINITE, 0);
    for (int i = 0; i < {{NAME}}_INPUTS; i++) {
        const float last = s->command[i], step = {{name}}_slew[i];
        const float slewed = {{name}}_clip({{name}}_u0[i] + v[i], last - step, last + step);
        u[i] = acting ? {{name}}_clip(slewed, {{name}}_u_min[i], {{name}}_u_max[i]) : {{name}}_u_safe[i];
        s->applied[i] = s->command[i] = u[i];
    }
    return s->fault;
}
{% if model %}

{% include "model.h" %}
{% endif %}

#endif
