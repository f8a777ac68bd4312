/** Telling the user what is saved, whether the prediction is current, and what to do next. */

import { buttonFor, say, sayIfAny } from "./dom.js";
import { picture } from "./picture.js";
import { cursor } from "./pointer.js";
import { predictedSpots, prediction } from "./prediction.js";
import { classes, state, watch } from "./state.js";
import { spotsInView, viewLevel } from "./tiles.js";

/** A keyword for the style sheet, and the words. */
function preview() {
  const { server } = state;
  if (!server || !state.isConnected) return ["failed", "Not connected"];
  const isBehind = state.unsaved > 0 || server.drafted !== state.revision;
  if (server.isLoading) return ["loading", "Loading the model…"];
  if (!server.model && server.problem) return ["failed", "No prediction"];
  if (!server.model) return isBehind ? ["computing", "Learning…"] : ["none", "No prediction yet"];
  if (isBehind) return ["computing", "Learning…"];
  if (server.model.revision !== state.revision) return ["failed", "Out of date"];
  if (prediction.problem || state.imageProblem) return ["failed", "No prediction"];
  const spots = predictedSpots();
  const ready = spots.filter((spot) => prediction.isCurrent(spot)).length;
  if (!state.facts || ready < spots.length)
    return ["computing", spots.length > 1 ? `Labelling ${ready} of ${spots.length}…` : "Labelling…"];
  const extent = spots.length < spotsInView(0).length ? " in part of the view. Zoom in elsewhere" : "";
  const isRefining = !server.model.isSettled && !server.problem;
  return isRefining ? ["draft", `Up to date${extent} · refining`] : ["settled", `Up to date${extent}`];
}

function hint() {
  const [painted, bare] = [classes().filter((each) => each.pixels), classes().filter((each) => !each.pixels)];
  const { place, server } = state;
  if (!server || !state.facts) return "";
  if (cursor.corners.length) return "Enter closes the polygon, Backspace drops a corner, and Esc cancels.";
  if (place?.image === state.image && place.plane === state.plane)
    return "Paint the right classes in and around the ring.";
  if (classes().length < 2) return "Add a class with A. At least two are needed.";
  if (!painted.length)
    return `Paint a stroke over an example of “${bare.find((each) => each.value === state.value)?.name ?? bare[0].name}”.`;
  if (painted.length === 1) {
    const key = classes().indexOf(bare[0]) + 1;
    return `Now ${key < 10 ? `press ${key} and ` : ""}paint an example of “${bare[0].name}”.`;
  }
  return server.model && !server.scores ? "Paint over what is wrong, and the result follows." : "";
}

function alarm() {
  if (state.failure)
    return `${state.unsaved} ${state.unsaved === 1 ? "stroke is" : "strokes are"} not saved. ${state.failure}`;
  if (!state.isConnected)
    return "The server does not answer. Start texpipe paint again, and open the address that it prints.";
  const problem = state.facts && (picture.problem || (state.server?.model && prediction.problem));
  return state.complaint || state.imageProblem || problem || state.server?.problem || "";
}

function render() {
  const [keyword, words] = preview();
  if (document.body.dataset.preview !== keyword) document.body.dataset.preview = keyword;
  const isReading = !picture.problem && spotsInView(viewLevel()).some((spot) => !picture.at(spot));
  say(
    "#status",
    [isReading && "Reading the image…", words, !state.hasPrediction && "hidden"].filter(Boolean).join(" · "),
  );
  say("#saved", state.failure ? "Not saved" : state.unsaved ? "Saving…" : "Saved").classList.toggle(
    "failing",
    !!state.failure,
  );
  sayIfAny("#alarm", alarm());
  sayIfAny("#hint", hint());
  sayIfAny("#notice", state.server?.notice ?? "");
  buttonFor("finish").disabled = classes().filter((each) => each.pixels).length < 2;
}

export function startStatus() {
  watch(render);
}
