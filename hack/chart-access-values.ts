// The schemas of the chart's values for the Ingress, the TLSRoute and the PodMonitor.
import * as z from 'zod';

const text = z.string();
const textMap = z.record(text, z.union([text, z.number(), z.boolean()]));
const host = text
  .max(253)
  .regex(/^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$/)
  .describe("The DNS name. It is added to the API server's certificate, and is the default of `controlPlane.url`.");

export const ingress = z
  .strictObject({
    enabled: z.boolean().describe('Creates the Ingress.'),
    host,
    className: z.union([text, z.number()]).describe("The IngressClass. If empty, the host's default class."),
    annotations: textMap.describe("Annotations. The chart adds ingress-nginx's annotation for TLS passthrough."),
  })
  .partial()
  .optional()
  .describe("An Ingress for the tenant's API. Its controller must pass TLS through.");

export const tlsRoute = z
  .strictObject({
    enabled: z.boolean().describe('Creates the TLSRoute.'),
    host,
    parentRefs: z
      .array(z.looseObject({ name: text.min(1) }))
      .describe('The Gateways, each as `{ name, namespace, sectionName }`.'),
    apiVersion: text
      .regex(/^(gateway\.networking\.k8s\.io\/v[0-9a-z]+)?$/)
      .describe("The TLSRoute's `apiVersion`. If empty, the newest that the host serves, or else v1alpha2."),
    annotations: textMap.describe("The TLSRoute's annotations."),
  })
  .partial()
  .optional()
  .describe(
    "A Gateway API TLSRoute for the tenant's API. The Gateway needs a listener with the TLS mode `Passthrough`.",
  );

export const podMonitor = z
  .strictObject({
    enabled: z.boolean().describe('Creates the PodMonitor.'),
    labels: textMap.describe('The labels that the `podMonitorSelector` of your Prometheus requires.'),
    interval: text
      .regex(/^([0-9]+h)?([0-9]+m)?([0-9]+s)?$/)
      .describe("The time between scrapes, such as `30s`. If empty, Prometheus' default."),
  })
  .partial()
  .optional()
  .describe("A PodMonitor of the Prometheus Operator for the syncer's metrics.");
