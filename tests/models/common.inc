/*
 * What the models share. `run` checks each model whole, and then once without each STEP in turn,
 * which must fail. The step is chosen at run time, so that a model is compiled only once.
 */
#define KEPT(name) c_expr { (strcmp)((getenv)("WITHOUT"), #name) } /* Spin rejects a bare call */
#define STEP(name, ...) if :: KEPT(name) -> __VA_ARGS__ :: else fi

#define WHEN(condition, ...) if :: condition -> __VA_ARGS__ :: else fi
#define MAYBE(...) if :: true -> __VA_ARGS__ :: true fi

/* A plain mutex. lock.pml shows that a worker's lock is one. */
#define LOCK(held) atomic { !held -> held = true }
#define UNLOCK(held) held = false
