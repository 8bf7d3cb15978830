// Standing for a lease again after each loss.

import { mayMend, orWarn, report } from "./errors.js";
import { Holding } from "./holding.js";
import * as time from "./time.js";
import type { Transport } from "./transport.js";
import type { CampaignOptions, Work } from "./types.js";

export async function campaign<T>(transport: Transport, name: string, options: CampaignOptions, work: Work<T>) {
  const { signal } = options;
  const onError = orWarn(options.onError);
  for (let setbacks = 1; ; setbacks++) {
    let holding: Holding | undefined;
    try {
      holding = await Holding.begin(transport, name, { ...options, wait: "forever", onError });
      setbacks = 1;
      return await holding.run(work, { leader: !options.once }); // with `once`, stepping down must not count as done
    } catch (error) {
      if (!(holding ? holding.loss : mayMend(error)) || signal?.aborted) throw error;
      report(onError, error);
    }
    await time.sleep(time.backoff(setbacks), signal);
  }
}
