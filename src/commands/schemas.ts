import * as z from 'zod';
import { configSchema, rulesFileSchema } from '../config/schema.js';
import { runSchema } from '../converge/record/runs.js';
import { checksSchema } from './check/result.js';
import { reportSchema } from '../runtime/report.js';
import { explanationSchema } from './explain/schema.js';
import { releaseListSchema } from './list.js';
import { createdSnapshotSchema, snapshotListSchema } from './snapshot/summary.js';
import { statusSchema } from './status.js';
import { conversionSchema } from './vcluster/convert.js';

const clusterShape = { url: z.string(), kubeconfig: z.string() };

export const sandboxSchema = z
  .object({
    directory: z.string(),
    config: z.string().describe('The path of a config file that syncs the clusters.'),
    kubernetes: z.string(),
    kubectl: z.string().optional(),
    host: z.object(clusterShape),
    tenants: z.array(z.object({ name: z.string(), hostNamespace: z.string(), ...clusterShape })),
  })
  .describe('The JSON output of vcsync sandbox.');

const historySchema = z.array(runSchema).describe('The JSON output of vcsync history: runs, newest first.');

/** The published JSON Schemas, by file name. Those of outputs allow further keys, since later releases add some. */
export function publishedSchemas(): Record<string, object> {
  const schemas = {
    config: configSchema,
    rules: rulesFileSchema,
    report: reportSchema,
    history: historySchema,
    sandbox: sandboxSchema,
    status: statusSchema,
    explain: explanationSchema,
    check: checksSchema,
    list: releaseListSchema,
    'snapshot-create': createdSnapshotSchema,
    'snapshot-list': snapshotListSchema,
    'from-vcluster': conversionSchema,
  };
  return Object.fromEntries(
    Object.entries(schemas).map(([name, schema]) => [`${name}.json`, z.toJSONSchema(schema, { io: 'input' })]),
  );
}
