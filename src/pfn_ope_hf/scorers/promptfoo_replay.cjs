// Has promptfoo grade one provider's stored outputs with a config's own assertions. It is an extension and a provider.
const fs = require("node:fs");
const path = require("node:path");
const { isDeepStrictEqual } = require("node:util");

const folder = process.env.PFN_OPE_REPLAY;
const { provider, results, configFolder } = JSON.parse(fs.readFileSync(path.join(folder, "stored.json"), "utf8"));
const REDACTED = "[REDACTED]"; // what promptfoo stores for a variable that looks like a secret

function isStoredAs(own, stored) {
  if (stored === REDACTED || isDeepStrictEqual(own, stored)) return true;
  const areObjects = own && stored && typeof own === "object" && typeof stored === "object";
  const names = areObjects ? Object.keys({ ...own, ...stored }) : [];
  return areObjects && names.every((name) => name in own && isStoredAs(own[name], stored[name]));
}

// Each way in which a test could have given a stored result, with the variables as they were before any was redacted.
function runsOf(test, result, suite) {
  let runs = [result.vars];
  const own = Object.entries({ ...suite.defaultTest?.vars, ...test.vars });
  for (const [name, value] of own) {
    const items = Array.isArray(value) ? value : []; // promptfoo runs a list once for each of its items
    const values = [value, ...items].filter((one) => isStoredAs(one, result.vars[name]));
    runs = runs.flatMap((vars) => values.map((one) => ({ ...vars, [name]: one })));
  }
  return runs.map((vars) => ({ test, vars, named: own.length }));
}

// The one run of the config that a stored result is of, or undefined.
function runOf(result, suite) {
  let found = suite.tests.flatMap((test) => runsOf(test, result, suite));
  const most = Math.max(...found.map((run) => run.named));
  found = found.filter((run) => run.named === most);
  const described = found.filter((run) => run.test.description === (result.description ?? undefined));
  found = described.length ? described : found;
  const isLikeTheFirst = (run) => isDeepStrictEqual([run.test.assert, run.vars], [found[0].test.assert, found[0].vars]);
  return found.every(isLikeTheFirst) ? found[0] : undefined;
}

// An assertion as text, with the script that it names.
function sourceOf(assertion) {
  const script = /^file:\/\/(.+?\.\w+)(:[\w.]+)?$/.exec(assertion.value)?.[1];
  const file = script && path.resolve(configFolder, script);
  const code = file && fs.existsSync(file) ? fs.readFileSync(file, "utf8") : String(assertion.value);
  return JSON.stringify(assertion) + code;
}

// Why a test's assertions cannot give their own score of a stored output, or undefined.
function whyNot(test, suite) {
  const assertions = [suite.defaultTest, test].flatMap((one) => one?.assert ?? []).flatMap((one) => one.assert ?? one);
  const comparing = assertions.find(({ type }) => type === "max-score" || type.startsWith("select-"));
  if (comparing) return `${comparing.type} compares providers, so it cannot grade one output`;
  const { transform, postprocess } = { ...suite.defaultTest?.options, ...test.options };
  const readsAnEarlierOutput = (one) => /providerTransformedOutput|contextTransform/.test(sourceOf(one));
  if ((transform || postprocess) && assertions.some(readsAnEarlierOutput)) {
    return "an assertion reads the output as it was before the test's transform, which promptfoo does not store";
  }
}

// A stored output has been transformed already, and no other provider or prompt may take its place.
function forReplay({ provider, providers, prompts, providerOutput, options, ...test } = {}) {
  const { transform, postprocess, prefix, suffix, repeat, ...kept } = options ?? {};
  return { ...test, options: kept };
}

module.exports = class Replay {
  label = provider.label;

  id() {
    return provider.id;
  }

  async callApi(_prompt, context) {
    return results[Number(context.prompt.label)].response;
  }

  // Each result gets a prompt of its own, whose label is its number, so that its variables stay as they were.
  static beforeAll({ suite }) {
    const refusals = {};
    const tests = results.flatMap((result, item) => {
      const run = runOf(result, suite);
      const refusal = run ? whyNot(run.test, suite) : "no one test of the config has this result's variables";
      if (refusal) {
        refusals[item] = refusal;
        return [];
      }
      const kept = forReplay(run.test);
      const options = { ...kept.options, disableVarExpansion: true };
      return [{ ...kept, options, vars: run.vars, prompts: [String(item)] }];
    });
    fs.writeFileSync(path.join(folder, "refusals.json"), JSON.stringify(refusals));
    return {
      suite: {
        ...suite,
        tests,
        scenarios: undefined,
        defaultTest: tests.length ? forReplay(suite.defaultTest) : {},
        providerPromptMap: undefined,
        prompts: results.map((_, item) => ({ raw: `{{ ${item} | storedPrompt }}`, label: String(item) })),
        nunjucksFilters: { ...suite.nunjucksFilters, storedPrompt: (item) => results[item].prompt }, // no template
      },
    };
  }
};
