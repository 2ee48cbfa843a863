"""Puts a stream into the file, whole or as windows, and says which steps that leaves known."""


def damage(rng, data):
    for _ in range(rng.randrange(1, 6)):
        data[rng.randrange(len(data))] = rng.getrandbits(8)


def deliver(rng, plan, recording, tracer, sampled_event, spares_trace):
    data = tracer.stream.data
    if plan.flaw == "damaged":
        damage(rng, data.copy() if spares_trace else data)
    if not plan.windowed:
        start = 0
        for cut in tracer.cuts:
            if cut.place.offset > start or cut.truncated:
                recording.aux(cut.moment, data[start:cut.place.offset], cut.truncated)
            start = cut.place.offset
        return tracer.truth

    known, done = [], 0
    for cut in tracer.cuts:
        end = cut.place.offset
        start = max(end - plan.window_bytes, 0)
        if sampled_event:
            recording.sample(cut.moment, sampled_event, cut.ip, aux=data[start:end])
        else:
            recording.aux(cut.moment, data[start:end])
        first_psb = next((psb for psb in tracer.psbs if start <= psb.offset < end), None)
        if first_psb:
            plan.starts_at_false_psb |= data[start:first_psb.offset].endswith(b"\x02\x82")
            known += tracer.truth[max(first_psb.steps, done):cut.place.steps]
            done = cut.place.steps
    return known
