// The chart's values for high availability and etcd.
import * as z from 'zod';

export const controlPlaneReplicas = z
  .literal([1, 3])
  .optional()
  .describe('The number of control-plane Pods, 1 or 3. It can change later only with an external etcd.');

export const etcdValues = {
  defragment: z
    .boolean()
    .optional()
    .describe(
      "Shrinks etcd's file when most of it is unused, and clears a NOSPACE alarm. An external etcd is left alone.",
    ),
  external: z
    .strictObject({
      endpoints: z
        .array(z.string().regex(/^https:\/\/([-A-Za-z0-9.]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}$/))
        .describe('Its client URLs, each as `https://HOST:PORT`. If empty, the chart runs etcd.'),
      secret: z
        .union([z.string(), z.number()])
        .describe("A Secret with etcd's `ca.crt`, and the API server's client certificate as `tls.crt` and `tls.key`."),
      prefix: z
        .string()
        .regex(/^(\/[A-Za-z0-9][-A-Za-z0-9_.]*)+$/)
        .describe("The tenant's keys start with `PREFIX/NAMESPACE/NAME`. Give each host that shares the etcd its own."),
      networkPolicyPeers: z
        .array(z.record(z.string(), z.unknown()))
        .describe(
          "With `networkPolicy.enabled`: where etcd is, as NetworkPolicy peers. If empty, any address on the endpoints' ports.",
        ),
    })
    .partial()
    .optional()
    .describe('An etcd that you run, in place of the container and its PVC. You cannot switch to or from it later.'),
};
