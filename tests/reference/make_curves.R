# Simulates stored/patients.csv, and stores R's fits of splines, cut, ifelse and fixest's i.
# Run it in this folder: Rscript make_curves.R
suppressMessages({library(fixest); library(jsonlite); library(splines)})
set.seed(2)

n <- 120
patients <- data.frame(
  age = round(runif(n, 1, 90), 1),
  dose = round(pmax(rnorm(n, 0.4, 1), 0), 2),  # a third are 0, so that quantiles tie with the end
  score = sample(10, n, TRUE, c(1, 1, 1, 9, 1, 1, 1, 1, 1, 6)),
  clock = 1.7e9 + round(runif(n, 0, 5000)),
  ward = sample(c("a", "b", "c"), n, TRUE),
  period = rep(-2:2, length.out = n),
  treated = rbinom(n, 1, 0.5)
)
patients$packs <- ifelse(patients$treated == 1, round(rexp(n), 1), NA)
patients$y <- round(with(patients, sin(age / 12) + dose + treated * (period >= 0) + rnorm(n)), 2)
patients$y[c(5, 17)] <- NA  # their ages still place the knots
patients$age[40] <- NA
write.csv(patients, "stored/patients.csv", row.names = FALSE, quote = FALSE)
patients <- read.csv("stored/patients.csv")

new <- patients[1:4, ]
new$age <- c(0.5, 33.3, 89, 119)
new$dose <- c(-1, 0, 0.7, 9)
new <- rbind(new, patients)  # R cuts the new rows' own range, so they must span the same

answers <- function(terms, fit) {
  cases <- lapply(terms, function(each) {
    model <- suppressWarnings(fit(as.formula(paste("y ~", each)), patients))
    list(data = "patients.csv", names = I(names(coef(model))), coef = I(unname(coef(model))),
         n = nobs(model), beyond = I(unname(suppressWarnings(predict(model, new))[1:4])))
  })
  setNames(cases, terms)
}

by_lm <- c(
  sprintf("ns(age, df = %d)", c(1:5, 9)), sprintf("0 + ns(age, %d, intercept = TRUE)", 2:5),
  "ns(age, knots = c(50, 20))", "ns(age, knots = 40)", "ns(age, df = 4, Boundary.knots = c(15, 70))",
  "ns(age, knots = c(30, 60), Boundary.knots = c(0, 100))", "ns(dose, df = 6)", "ns(score, df = 6)",
  "ns(clock, df = 4)", "ns(log(age), 3) * ward", "splines::ns(age, 2):ns(dose, 2)",
  "bs(age)", "bs(age, df = 7)", "bs(age, knots = c(15, 22), degree = 2)", "bs(dose, 6, degree = 1)",
  "bs(age, df = 8, degree = 5)", "0 + bs(age, df = 6, intercept = TRUE)", "bs(score, df = 6)",
  "bs(age, df = 5, Boundary.knots = c(15, 70))", "bs(age, knots = c(40, 40))", "bs(sqrt(age), 4)",
  "cut(age, c(0, 18, 65, 120))", "cut(score, 4)", "cut(clock, 3) + dose",
  "cut(score, c(1, 4, 10), include.lowest = TRUE)", "dose:cut(age, c(-Inf, 30, Inf))",
  "cut(score, c(1, 4, 10), right = FALSE, include.lowest = TRUE)",
  "cut(age, c(0, 18, 65, 120, 200), labels = c('young', 'adult', 'old', 'none'))",
  "relevel(cut(age, c(0, 18, 65, 120)), ref = '(18,65]')",
  "ifelse(age > 50, age - 50, 0)", "ifelse(dose > 0, log(dose), 0)",
  "ifelse(age < 18, 'child', ifelse(age < 65, 'adult', 'old')) * dose",
  "ifelse(ward == 'a', 'first', ward)", "ifelse(treated == 1, packs, 0)",
  "ifelse(is.na(packs), 0, packs) + is.na(packs)", "ns(ifelse(age > 60, 60, age), 3)",
  "ifelse(is.na(packs) | packs > 2, 0, packs)", "I(packs > 1 & age > 40)",
  "I(ward %in% c('a', 'c')) + I(!score %in% c(4, 10) & age > 30)"
)
by_fixest <- c(
  "i(period, treated, ref = -1)", "i(period, ref = -1) + dose", "i(period)", "0 + i(period)",
  "i(period, treated)", "i(period, dose, ref = c(-2, -1)) + i(ward, 'b')", "i(period, 0)",
  "0 + i(period, ref = 0)", "treated + i(period, treated, -1) + i(period)"
)
about <- paste0(R.version.string, ", fixest ", packageVersion("fixest"))
cases <- list(about = about, lm = answers(by_lm, lm),
              fixest = answers(by_fixest, function(...) feols(..., notes = FALSE)))
writeLines(toJSON(cases, digits = I(13), auto_unbox = TRUE, na = "null"), "stored/curves.json")
