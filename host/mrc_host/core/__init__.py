"""What every transport is built from: ports, timers, the QP scheduler, memory and framing."""
