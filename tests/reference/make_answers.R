# Simulates the tables in stored/ and writes R's answers for them beside each.
# Run it in this folder: Rscript make_answers.R
suppressMessages({
  library(car); library(glmnet); library(jsonlite); library(lmtest); library(sandwich)
})
set.seed(1)

store <- function(cases, name, packages) {
  versions <- sapply(packages, function(each) paste(each, packageVersion(each)))
  about <- paste(c(R.version.string, versions), collapse = ", ")
  answers <- toJSON(c(list(about = about), cases), digits = I(13), auto_unbox = TRUE,
                    na = "null", null = "null")
  writeLines(answers, file.path("stored", name))
}

# Answers are for the table as it is read back, with its rounding.
stored_table <- function(table, name) {
  write.csv(table, file.path("stored", name), row.names = FALSE, quote = FALSE)
  read.csv(file.path("stored", name))
}

# Least squares ------------------------------------------------------------------------------------

n <- 90
farms <- data.frame(
  rain = round(rnorm(n, 700, 120)),
  area = round(rexp(n, 1 / 40) + 2, 1),
  sun = round(rnorm(n), 2),
  soil = sample(c("clay", "loam", "sand"), n, TRUE, c(0.5, 0.3, 0.2)),
  organic = sample(c("no", "yes"), n, TRUE),
  village = sprintf("v%02d", sample(12, n, TRUE, 3:14)),
  plots = sample(4, n, TRUE),
  visits = sample(0:3, n, TRUE)
)
village <- as.integer(substring(farms$village, 2))
farms$valley <- c("east", "north", "west")[village %% 3 + 1]  # villages are nested in valleys
farms$height <- round(runif(12, 100, 900))[village]           # and each has one height
farms$crop <- ifelse(farms$soil == "sand", "oats", sample(c("oats", "rye"), n, TRUE))  # a cell is empty
farms$acid <- replace(round(rnorm(n, 6.5, 0.5), 1), c(4, 30, 31, 77), NA)
farms$yield <- round(with(farms, 20 + rain / 50 + 2 * log(area) + 3 * (soil == "loam") +
  sun * (organic == "yes") + rnorm(12)[match(village, sort(unique(village)))] +
  rnorm(n) * (1 + area / 40)), 2)
farms <- stored_table(farms, "farms.csv")

anova_answers <- function(table) {
  column <- function(pattern) I(table[[grep(pattern, names(table))[1]]])
  answers <- list(term = I(rownames(table)), df = column("^Df"), F = column("^F"), p = column("^Pr"))
  c(answers, if ("Sum Sq" %in% names(table)) list(sum_sq = column("Sum Sq")))
}

test_answers <- function(test) {
  list(statistic = unname(test$statistic), df = unname(test$parameter), p = unname(test$p.value))
}

lm_case <- function(r_formula, formula = r_formula, weights = NULL) {
  # sandwich counts rows of weight 0, so they are taken out first.
  w <- if (is.null(weights)) rep(1, n) else farms[[weights]]
  complete <- complete.cases(farms[all.vars(as.formula(r_formula))])
  rows <- which(complete & w > 0)
  used <- cbind(farms, w)[rows, ]
  fit <- lm(as.formula(r_formula), used, weights = if (!is.null(weights)) w)
  summary <- summary(fit)
  by_term <- function(values) I(unname(values[names(coef(fit))]))
  errors <- function(cov) by_term(sqrt(diag(cov)))
  new <- used[c(2, 11, 25), ]
  band <- function(kind) suppressWarnings(predict(fit, new, interval = kind, weights = 1))
  first <- function(values) unname(values[1:10])
  F <- unname(summary$fstatistic)
  full_rank <- !anyNA(coef(fit))
  has_intercept <- attr(terms(fit), "intercept") == 1
  inflation <- if (full_rank && has_intercept && length(labels(terms(fit))) > 1) {
    found <- suppressMessages(as.matrix(vif(fit)))
    list(gvif = unname(found[, 1]),
         gvif_adj = unname(if (ncol(found) == 3) found[, 3] else sqrt(found[, 1])))
  }
  plain <- is.null(weights) && has_intercept
  list(
    data = "farms.csv", formula = formula, r_formula = r_formula, weights = weights,
    n = nobs(fit), n_dropped_na = sum(!complete), rank = fit$rank, df_resid = fit$df.residual,
    coef = by_term(coef(fit)), se = by_term(coef(summary)[, 2]), t = by_term(coef(summary)[, 3]),
    p = by_term(coef(summary)[, 4]),
    confint = list(lower = by_term(confint(fit)[, 1]), upper = by_term(confint(fit)[, 2])),
    sigma = summary$sigma, r2 = summary$r.squared, adj_r2 = summary$adj.r.squared,
    F = list(statistic = F[1], p = pf(F[1], F[2], F[3], lower.tail = FALSE)),
    logLik = c(logLik(fit)), AIC = AIC(fit), BIC = BIC(fit),
    hc = sapply(paste0("HC", 0:3), function(type) errors(vcovHC(fit, type)), simplify = FALSE),
    cluster = list(by = "village", se = errors(vcovCL(fit, used$village, type = "HC1"))),
    newey_west = list(se = errors(NeweyWest(fit, lag = 4, prewhite = FALSE))),
    predict = list(
      new = as.list(new[all.vars(formula(fit))[-1]]), fit = unname(band("confidence")[, 1]),
      conf_lower = unname(band("confidence")[, 2]), conf_upper = unname(band("confidence")[, 3]),
      pred_lower = unname(band("prediction")[, 2]), pred_upper = unname(band("prediction")[, 3])
    ),
    first10 = list(
      row = first(rows - 1), hat = first(hatvalues(fit)), rstudent = first(rstudent(fit)),
      cooks = first(cooks.distance(fit)), fitted = first(fitted(fit)), resid = first(resid(fit))
    ),
    anova1 = anova_answers(anova(fit)), anova2 = anova_answers(suppressMessages(Anova(fit))),
    vif = inflation,
    breusch_pagan = if (plain) list(
      studentized = test_answers(bptest(fit)), original = test_answers(bptest(fit, studentize = FALSE))
    ),
    durbin_watson = if (plain) sum(diff(resid(fit))^2) / deviance(fit)
  )
}

models <- list(
  simple = lm_case("yield ~ rain"),
  multiple = lm_case("yield ~ rain + area + sun"),
  interaction = lm_case("yield ~ rain * sun"),
  factor = lm_case("yield ~ area + soil + organic"),
  two_factors = lm_case("yield ~ soil * organic"),
  factor_by_numeric = lm_case("yield ~ sun * soil + area"),
  number_as_factor = lm_case("yield ~ factor(plots) + rain", "yield ~ C(plots) + rain"),
  log = lm_case("log(yield) ~ log(area) + sqrt(rain)"),
  square = lm_case("yield ~ area + I(area^2)", "yield ~ area + I(area**2)"),
  poly3 = lm_case("yield ~ poly(area, 3) + sun"),
  no_intercept_factor = lm_case("yield ~ soil + rain - 1", "yield ~ 0 + soil + rain"),
  weights = lm_case("yield ~ rain + soil", weights = "plots"),
  weights_with_zeros = lm_case("yield ~ rain + soil", weights = "visits"),
  na_dropped = lm_case("yield ~ acid + rain")
)

# Type II tests where they are hard: aliased columns, and covariances that are not classical.
type_2 <- function(formula, options = NULL, covariance = NULL, ...) {
  fit <- lm(as.formula(formula), farms, weights = if (!is.null(options$weights)) plots)
  table <- suppressMessages(Anova(fit, vcov. = if (!is.null(covariance)) covariance(fit), ...))
  table["Residuals", "Df"] <- fit$df.residual  # car shows `error.df` there
  c(list(data = "farms.csv", formula = formula, options = options), anova_answers(table))
}
anovas <- list(
  nested = type_2("yield ~ valley + village + rain"),
  nested_reversed = type_2("yield ~ rain + village + valley"),
  nested_weighted = type_2("yield ~ village + valley * sun", list(weights = "plots")),
  nested_by_slash = type_2("yield ~ valley / village + sun"),
  constant_within = type_2("yield ~ height + village + rain"),
  constant_within_crossed = type_2("yield ~ height * sun + village"),
  empty_cell = type_2("yield ~ soil * crop + rain"),
  sum_of_others = type_2("yield ~ rain + area + I(rain + area) + sun"),
  no_intercept = type_2("yield ~ 0 + valley + village + rain"),
  hc1 = type_2("yield ~ sun * organic", list(vcov = "HC1"), function(fit) vcovHC(fit, "HC1")),
  hc3 = type_2("yield ~ soil * organic * sun", list(vcov = "HC3"), function(fit) vcovHC(fit, "HC3")),
  hc0_weighted = type_2("yield ~ soil * area + rain", list(vcov = "HC0", weights = "plots"),
                        function(fit) vcovHC(fit, "HC0")),
  clustered = type_2("yield ~ soil * sun", list(cluster = "village"),
                     function(fit) vcovCL(fit, farms$village, type = "HC1"),
                     error.df = length(unique(farms$village)) - 1)
)
store(list(models = models, anovas = anovas), "lm.json", c("car", "lmtest", "sandwich"))

# The lasso, the elastic net and ridge ---------------------------------------------------------------

correlated <- function(n, p) {
  X <- matrix(rnorm(n * p), n) %*% chol(0.7^abs(outer(1:p, 1:p, "-")))
  y <- 4 + X[, 1:5] %*% c(3, -2, 0, 1.5, -1) + 2 * rnorm(n)
  scales <- rep(c(1, 10, 3, 1, 30), length.out = p)
  table <- data.frame(round(sweep(X + 0.5, 2, scales, "*"), 1), y = round(y, 2))
  setNames(table, c(paste0("x", 1:p), "y"))
}
tables <- list(
  tall.csv = stored_table(correlated(80, 8), "tall.csv"),
  wide.csv = stored_table(correlated(24, 40), "wide.csv")
)
tight <- list(thresh = 1e-28, maxit = 1e8)

penalised_case <- function(data, alpha = 1, standardize = TRUE, intercept = TRUE, weights = NULL,
                           factor = NULL, lower = NULL, upper = NULL, folds = 0) {
  y <- tables[[data]]$y
  X <- as.matrix(subset(tables[[data]], select = -y))
  w <- if (is.null(weights)) rep(1, length(y)) else weights
  call <- list(X, y, alpha = alpha, standardize = standardize, intercept = intercept, weights = w,
               penalty.factor = factor %||% rep(1, ncol(X)), lower.limits = lower %||% -Inf,
               upper.limits = upper %||% Inf, control = tight)
  largest <- do.call(glmnet, call)$lambda[1]
  call$lambda <- signif(largest * 1.1 * 0.6^(0:(if (data == "wide.csv") 6 else 11)), 6)
  centre <- if (intercept) weighted.mean(y, w) else 0
  case <- list(
    data = data, y = "y", x = colnames(X), alpha = alpha, standardize = standardize,
    fit_intercept = intercept, weights = weights, penalty_factor = factor, lower = lower,
    upper = upper, lambda_max = largest, lambda = call$lambda,
    s_y = sqrt(weighted.mean((y - centre)^2, w))
  )
  if (!folds) {
    fit <- do.call(glmnet, call)
    return(c(case, list(intercept = unname(fit$a0), coef = unname(t(as.matrix(fit$beta))),
                        dev_ratio = fit$dev.ratio)))
  }
  foldid <- sample(rep_len(1:folds, length(y)))
  cv <- do.call(cv.glmnet, c(call, list(foldid = foldid)))
  at <- function(s) list(coef = as.vector(coef(cv, s = s))[-1])
  c(case, list(foldid = foldid, cvm = cv$cvm, cvsd = cv$cvsd, lambda_min = cv$lambda.min,
               lambda_1se = cv$lambda.1se, at_min = at("lambda.min"), at_1se = at("lambda.1se")))
}

w <- sample(5, 80, TRUE)
paths <- list(
  lasso = penalised_case("tall.csv"),
  lasso_raw = penalised_case("tall.csv", standardize = FALSE),
  lasso_no_intercept = penalised_case("tall.csv", intercept = FALSE),
  lasso_weights = penalised_case("tall.csv", weights = w),
  lasso_factors = penalised_case("tall.csv", factor = c(0, 1, 2, 0.5, 1, 1, 3, 1)),
  lasso_positive = penalised_case("tall.csv", lower = 0),
  lasso_box = penalised_case("tall.csv", lower = -0.05, upper = 1),
  lasso_wide = penalised_case("wide.csv"),
  enet = penalised_case("tall.csv", alpha = 0.5),
  enet_raw_weights = penalised_case("tall.csv", alpha = 0.2, standardize = FALSE, weights = w),
  enet_wide = penalised_case("wide.csv", alpha = 0.5),
  ridge = penalised_case("tall.csv", alpha = 0),
  ridge_weights = penalised_case("tall.csv", alpha = 0, weights = w)
)
cv <- list(
  cv_lasso_tall = penalised_case("tall.csv", folds = 10),
  cv_lasso_weights = penalised_case("tall.csv", weights = w, folds = 7),
  cv_lasso_wide = penalised_case("wide.csv", folds = 4),
  cv_enet_tall = penalised_case("tall.csv", alpha = 0.5, folds = 5)
)
store(list(paths = paths, cv = cv), "glmnet.json", "glmnet")

# Few clusters and Driscoll-Kraay --------------------------------------------------------------------

years <- c(1995:2004, 2006, 2008:2014)  # with gaps
states <- expand.grid(year = years, state = LETTERS[1:9], stringsAsFactors = FALSE)
states <- states[sample(nrow(states), 110, prob = match(states$state, LETTERS)), ]
effect <- function(labels) rnorm(length(unique(labels)))[factor(labels)]
states$law <- as.integer(states$state %in% c("B", "E", "F", "I") & states$year > 2003)
states$tax <- round(5 + effect(states$state) + rnorm(110), 2)
states$price <- round(states$tax + effect(states$year) + rnorm(110), 2)
states$people <- round(exp(3 + effect(states$state) + rnorm(110) / 3), 1)
states$sales <- round(with(states, 50 - law - price + effect(state) + effect(year) + rnorm(110)), 2)
states <- stored_table(states, "states.csv")

few_clusters_case <- function(formula, options, table, terms = rownames(table)) {
  column <- function(j) I(unname(table[terms, j]))
  list(data = "states.csv", formula = formula, options = options,
       terms = I(sub("(Intercept)", "Intercept", terms, fixed = TRUE)), coef = column(1),
       se = column(2), p = column(4), df = if (ncol(table) == 7) column(7))
}
weights_of <- function(weights) if (!is.null(weights)) states[[weights]]
cr2 <- function(formula, weights = NULL, r_formula = formula, ...) {
  table <- cbind(states, w = weights_of(weights) %||% 1)
  fit <- if (is.null(weights)) estimatr::lm_robust(as.formula(r_formula), table, clusters = state)
    else estimatr::lm_robust(as.formula(r_formula), table, clusters = state, weights = w)
  few_clusters_case(formula, list(vcov = "CR2", cluster = "state", weights = weights),
                    coef(summary(fit)), ...)
}
cr3 <- function(formula) {
  fit <- lm(as.formula(formula), states)
  table <- coeftest(fit, vcovCL(fit, states$state, type = "HC3"), df = 8)
  few_clusters_case(formula, list(vcov = "CR3", cluster = "state"), table)
}
dk <- function(formula, weights = NULL, lags = NULL) {
  fit <- fixest::feols(as.formula(formula), states, weights = weights_of(weights),
                       vcov = fixest::vcov_DK(time = "year", lag = lags), fixef.tol = 1e-10)
  few_clusters_case(formula, list(vcov = "DK", time = "year", weights = weights, lags = lags),
                    fixest::coeftable(fit))
}
slopes <- c("law", "price")
dummies <- "sales ~ law + price + state + factor(year)"
store(list(fits = list(
  cr2 = cr2("sales ~ law + price + tax"),
  cr2_weighted = cr2("sales ~ law + price + tax", "people"),
  cr2_no_intercept = cr2("sales ~ 0 + law + price"),
  cr2_dummies = cr2(dummies, terms = slopes),
  cr2_dummies_weighted = cr2(dummies, "people", terms = slopes),
  cr2_absorbed = cr2("sales ~ law + price | state + year", NULL, dummies, terms = slopes),
  cr2_absorbed_weighted = cr2("sales ~ law + price | state + year", "people", dummies, terms = slopes),
  cr3 = cr3("sales ~ law + price + tax"),
  dk = dk("sales ~ law + price"),
  dk_weighted = dk("sales ~ law + price", "people"),
  dk_absorbed = dk("sales ~ law + price | state + year"),
  dk_5_lags = dk("sales ~ law + price", lags = 5)
)), "few_clusters.json", c("estimatr", "fixest", "sandwich"))
